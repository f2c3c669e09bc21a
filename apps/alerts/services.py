"""Setting up thresholds and recipients."""

from collections.abc import Sequence
from datetime import timedelta
from email.utils import getaddresses
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models.signals import pre_delete
from django.dispatch import receiver

from apps.alerts import selectors
from apps.alerts.models import Notification, Recipient, Threshold
from apps.core import clock
from apps.core.errors import Conflict, Invalid
from apps.core.validation import NAME_LENGTH, apply_changes, check, validate_and_save
from apps.events import outbound
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.models import Limit
from apps.projects.models import Project
from apps.workspaces import signals
from apps.workspaces.access import Access, confirmed
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh, one

MOST_RECIPIENTS = 200
MOST_THRESHOLDS = 10  # for one limit, and for all of them
# The mail server is the operator's, and the address is anyone's.
MOST_TESTS_IN_AN_HOUR = 30
_EMAIL_LENGTH = 254


def create_threshold(access: Access, *, percent: int, limit_id: int | None = None) -> Threshold:
    with editing(access) as access:
        access.require_anywhere(Permission.LIMIT_EDIT)
        threshold = Threshold(workspace_id=access.workspace_id, percent=percent)
        if limit_id is not None:
            limits = Limit.objects.filter(workspace_id=access.workspace_id, pk=limit_id)
            threshold.limit = one(limits, f"limit {limit_id}", attr="limit")
        access.require(Permission.LIMIT_EDIT, selectors.editing_project(threshold))
        if threshold.limit and threshold.limit.period not in CALENDAR_PERIODS:
            raise Invalid("Only a limit per day, week or month has thresholds.", attr="limit")
        _save_threshold(threshold)
        return threshold


def update_threshold(access: Access, threshold: Threshold, **changes: Any) -> Threshold:
    with editing(access) as access:
        threshold = _editable(access, threshold)
        if apply_changes(threshold, changes, {"percent"}):
            _save_threshold(threshold)
        return threshold


def delete_threshold(access: Access, threshold: Threshold) -> None:
    with editing(access) as access:
        _editable(access, threshold).delete()


def _editable(access: Access, threshold: Threshold) -> Threshold:
    threshold = fresh(access, threshold)
    access.require(Permission.LIMIT_EDIT, selectors.editing_project(threshold))
    return threshold


def _save_threshold(threshold: Threshold) -> None:
    check(threshold)
    others = Threshold.objects.filter(workspace_id=threshold.workspace_id, limit=threshold.limit).exclude(
        pk=threshold.pk
    )
    if others.filter(percent=threshold.percent).exists():
        raise Conflict("This threshold is set already.", attr="percent")
    if others.count() >= MOST_THRESHOLDS:
        raise Conflict(f"There are {MOST_THRESHOLDS} thresholds here, which is the most. Remove one first.")
    threshold.save()


def create_recipient(
    access: Access,
    *,
    channel: str,
    address: str,
    name: str = "",
    project: Project | None = None,
    forecasts: bool = True,
) -> Recipient:
    with editing(access) as access:
        project = project and fresh(access, project)
        selectors.require_managing_recipients(access, project.pk if project else None)
        if channel == Recipient.Channel.EMAIL:
            address = destination = _email_address(address)
        else:
            address = _slack_url(address)
            destination = outbound.without_secrets(address)
        recipient = Recipient(
            workspace_id=access.workspace_id,
            name=name or (destination[:NAME_LENGTH] if channel == Recipient.Channel.EMAIL else "Slack"),
            channel=channel,
            address=address,
            destination=destination,
            project=project,
            forecasts=forecasts,
        )
        check(recipient)
        others = Recipient.objects.filter(workspace_id=access.workspace_id, deleted_at=None)
        if others.filter(destination__iexact=destination, project=project).exists():
            raise Conflict("This address gets these alerts already.", attr="address")
        if others.count() >= MOST_RECIPIENTS:
            raise Conflict(f"A workspace has at most {MOST_RECIPIENTS} recipients. Remove one first.")
        recipient.save()
        return recipient


def update_recipient(access: Access, recipient: Recipient, **changes: Any) -> Recipient:
    with editing(access) as access:
        recipient = _managed(access, recipient)
        if apply_changes(recipient, changes, {"name", "forecasts"}):
            validate_and_save(recipient)
        return recipient


def delete_recipient(access: Access, recipient: Recipient) -> None:
    with editing(access) as access:
        _remove(_managed(access, recipient))


def send_test(access: Access, recipient: Recipient) -> Notification:
    with locked(access.workspace_id) as lock:
        recipient = _managed(confirmed(access, lock), recipient)
        tests = Notification.objects.filter(workspace_id=access.workspace_id, alert=None)
        if tests.filter(created_at__gt=lock.now - timedelta(hours=1)).count() >= MOST_TESTS_IN_AN_HOUR:
            raise Conflict(f"A workspace sends at most {MOST_TESTS_IN_AN_HOUR} tests in an hour. Try again later.")
        recipient.pause(None)
        return Notification.objects.create(workspace_id=access.workspace_id, recipient=recipient, due_at=lock.now)


def send_again(access: Access, recipient: Recipient, notification_id: int) -> Notification:
    with locked(access.workspace_id) as lock:
        notification = selectors.notification_by_id(_managed(confirmed(access, lock), recipient), notification_id)
        if notification.status == Notification.Status.DELIVERED:
            raise Conflict("This was delivered already.")
        notification.send_again()
        return notification


@receiver(pre_delete, sender=Limit)
def _delete_with_limit(instance: Limit, **_: Any) -> None:
    """A cascade may delete the limit first, and the audit entries need its name."""
    Threshold.objects.filter(limit=instance).delete()


@receiver(signals.removing, sender=Project)
def _delete_with_project(instances: Sequence[Project], **_: Any) -> None:
    for recipient in Recipient.objects.filter(project__in=instances, deleted_at=None):
        _remove(recipient)


def _remove(recipient: Recipient) -> None:
    recipient.deleted_at, recipient.address = clock.now(), ""
    recipient.save()
    Notification.objects.filter(recipient=recipient).give_up()


def _managed(access: Access, recipient: Recipient) -> Recipient:
    recipient = fresh(access, recipient)
    selectors.require_managing_recipients(access, recipient.project_id)
    return recipient


def _email_address(text: str) -> str:
    """Also as a mail program copies it: Finance <finance@example.com>."""
    found = getaddresses([text.strip().removeprefix("mailto:")])
    address = found[0][1] if len(found) == 1 and text.count("@") == 1 else ""
    try:
        validate_email(address if len(address) <= _EMAIL_LENGTH and address.isprintable() else "")
    except ValidationError:
        raise Invalid("Give one email address, such as finance@example.com.", attr="address") from None
    return address


def _slack_url(text: str) -> str:
    try:
        outbound.checked_url(text := text.strip())
    except Invalid as refusal:
        refusal.attr = "address"
        raise
    return text
