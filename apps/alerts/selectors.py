"""Alerts and their settings are read like limits: on a project, its own and those of the whole workspace."""

from django.db.models import Q, QuerySet

from apps.alerts.models import Alert, Notification, Recipient, Threshold
from apps.events.models import OutgoingQuerySet
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one

# A recipient is told of usage, so nobody adds one who may not read that themselves.
MANAGING_RECIPIENTS = (Permission.LIMIT_EDIT, Permission.LIMIT_READ)


def alerts_visible_to(access: Access) -> Q:
    """The workspace is named once, or the database would gather both halves and sort them."""
    mine = Q(workspace_id=access.workspace_id)
    if access.has(Permission.LIMIT_READ):
        return mine
    return mine & (access.rows_with(Permission.LIMIT_READ) | Q(project_id=None))


def alerts(access: Access) -> QuerySet[Alert]:
    access.require_anywhere(Permission.LIMIT_READ)
    return Alert.objects.filter(alerts_visible_to(access))


def thresholds_visible_to(access: Access) -> Q:
    return (
        access.rows_with(Permission.LIMIT_READ, "limit__project_id")
        | access.rows_with(Permission.LIMIT_READ, "limit__workflow__project_id")
        | Q(workspace_id=access.workspace_id, limit__project=None, limit__workflow=None)
    )


def thresholds(access: Access) -> QuerySet[Threshold]:
    access.require_anywhere(Permission.LIMIT_READ)
    return Threshold.objects.filter(thresholds_visible_to(access)).select_related("limit__workflow")


def threshold_by_id(access: Access, threshold_id: int) -> Threshold:
    return one(thresholds(access).filter(pk=threshold_id), f"threshold {threshold_id}")


def may_edit_threshold(access: Access, row: Threshold) -> bool:
    return access.has(Permission.LIMIT_EDIT, editing_project(row))


def editing_project(threshold: Threshold) -> int | None:
    """Whoever may edit a limit may edit its thresholds."""
    return threshold.limit.workflow.project_id if threshold.limit and threshold.limit.workflow else None


def may_manage_recipients(access: Access, project_id: int | None) -> bool:
    return all(access.has(permission, project_id) for permission in MANAGING_RECIPIENTS)


def require_managing_recipients(access: Access, project_id: int | None) -> None:
    for permission in MANAGING_RECIPIENTS:
        access.require(permission, project_id)


def recipients(access: Access) -> QuerySet[Recipient]:
    """Those of the whole workspace are not shown to a project's reader, since their logs tell of other projects."""
    access.require_anywhere(Permission.LIMIT_READ)
    return Recipient.objects.filter(access.rows_with(Permission.LIMIT_READ), deleted_at=None).select_related("project")


def recipient_by_id(access: Access, recipient_id: int) -> Recipient:
    return one(recipients(access).filter(pk=recipient_id), f"recipient {recipient_id}")


def notifications_of(recipient: Recipient) -> OutgoingQuerySet[Notification]:
    return Notification.objects.filter(recipient=recipient).select_related("alert")


def notification_by_id(recipient: Recipient, notification_id: int) -> Notification:
    return one(notifications_of(recipient).filter(pk=notification_id), f"delivery {notification_id}")
