from typing import Any

from django.contrib import admin

from apps.alerts import selectors, services
from apps.alerts.models import Alert, Notification, Recipient, Threshold
from apps.limits.admin_labels import OfLimitAdmin
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import document
from apps.ui.admin_site.scoped import LogAdmin
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_READERS = (Permission.LIMIT_READ,)


@admin.register(Alert)
class AlertAdmin(LogAdmin):
    section, icon = "Events", "warning"
    view_permissions, project_field = _READERS, "project_id"
    list_display = ("title", "reason", "at")
    fields = ("workspace", *list_display, "message")
    visible = staticmethod(selectors.alerts_visible_to)


@admin.register(Threshold)
class ThresholdAdmin(OfLimitAdmin):
    section, icon = "Events", "percent"
    view_permissions, edit_permission, project_field = _READERS, Permission.LIMIT_EDIT, "limit__project_id"
    list_display = ("percent", "limit_label")
    add_fields = ("percent", "limit")
    prefetch = ("limit__workflow",)
    ordering = ("percent",)
    editable_fields = ("percent",)
    fields = ("workspace", *list_display)
    update = staticmethod(services.update_threshold)
    remove = staticmethod(services.delete_threshold)
    visible = staticmethod(selectors.thresholds_visible_to)
    may_edit = staticmethod(selectors.may_edit_threshold)

    def create(self, access: Access, percent: int, limit: Any) -> Threshold:
        return services.create_threshold(access, percent=percent, limit_id=limit and limit.pk)


@admin.register(Recipient)
class RecipientAdmin(AuditedAdmin):
    section, icon = "Events", "alternate_email"
    view_permissions, edit_permission, project_field = _READERS, Permission.LIMIT_EDIT, "project_id"
    list_display = ("name", "channel", "destination", "project", "forecasts")
    list_filter = ("channel",)
    search_fields = ("name", "destination")
    ordering = ("name",)
    add_fields = ("name", "channel", "address", "project", "forecasts")
    editable_fields = ("name", "forecasts")
    fields = ("workspace", *list_display)
    removal_note = "Nothing more is sent to it, not even alerts that are waiting for a retry."
    create = staticmethod(services.create_recipient)
    update = staticmethod(services.update_recipient)
    remove = staticmethod(services.delete_recipient)


@admin.register(Notification)
class NotificationAdmin(LogAdmin):
    section, icon = "Events", "outgoing_mail"
    view_permissions, project_field, numbered_by_lock = _READERS, "recipient__project_id", False
    list_display = ("id", "recipient", "alert", "status", "attempts", "due_at")
    fields = ("workspace", *list_display, "attempt_log")
    attempt_log = document("log")
