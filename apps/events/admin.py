from collections.abc import Sequence
from typing import Any

import msgspec
from django.contrib import admin
from django.db.models import Prefetch, prefetch_related_objects
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from apps.events import services
from apps.events.forms import event_types_field
from apps.events.models import Delivery, Event, Webhook
from apps.events.visibility import sees_any, visible_to
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import document, text, verbatim
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.scoped import LogAdmin
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class WebhookForm(ServiceForm):
    event_types = event_types_field(UnfoldAdminCheckboxSelectMultipleWidget)


@admin.register(Webhook)
class WebhookAdmin(AuditedAdmin):
    section, icon = "Events", "webhook"
    view_permissions, edit_permission = (Permission.WORKSPACE_MANAGE,), Permission.WORKSPACE_MANAGE
    form = WebhookForm
    list_display = ("name", "destination", "enabled", "created_at")
    list_filter = ("enabled",)
    search_fields = ("name", "destination")
    ordering = ("name",)
    add_fields = editable_fields = ("name", "url", "event_types", "enabled")
    fields = ("workspace", *editable_fields, "secret_made_at", "created_at")
    removal_note = "Nothing more is sent to it, not even events that are waiting for a retry."
    update = staticmethod(services.update_webhook)
    remove = staticmethod(services.delete_webhook)

    def create(self, access: Access, **values: Any) -> Webhook:
        webhook = services.create_webhook(access, **values)
        webhook.shown_once = ("Copy the signing secret", webhook.secret)  # type: ignore[attr-defined]
        return webhook


@admin.register(Event)
class EventAdmin(LogAdmin):
    """Shows what the feed would, less the payloads."""

    section, icon = "Events", "notifications"
    list_display = ("id", "type", "at")
    fields = ("workspace", *list_display, "shown_data")
    shown_data = verbatim("data", lambda event: msgspec.json.format(event.data))
    may_view = staticmethod(sees_any)
    visible = staticmethod(visible_to)


@admin.register(Delivery)
class DeliveryAdmin(LogAdmin):
    section, icon = "Events", "outbox"
    view_permissions, numbered_by_lock = (Permission.WORKSPACE_MANAGE,), False
    list_display = ("id", "webhook", "event_type", "status", "attempts", "due_at")
    list_filter = ("webhook",)
    fields = ("workspace", *list_display, "attempt_log")
    attempt_log = document("log")
    event_type = text("event.type", "event type")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        prefetch_related_objects(list(rows), Prefetch("event", Event.objects.defer("data")))
