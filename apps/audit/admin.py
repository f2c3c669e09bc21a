from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from apps.audit.models import AuditEntry, ChainHead
from apps.audit.rows import entry_rows
from apps.ui.admin_site.columns import document, text
from apps.ui.admin_site.scoped import LogAdmin, ScopedAdmin
from apps.workspaces.permissions import Permission


@admin.register(AuditEntry)
class AuditEntryAdmin(LogAdmin):
    section, icon, rank = "Security", "history", 1
    view_permissions, project_field = (Permission.AUDIT_READ,), "project_id"
    numbered_by_lock = False
    list_display = ("at", "actor", "via", "action", "entity_type", "entity_name", "applies_to")
    list_filter = ("entity_type", "action", "via")
    fields = ("workspace", "number", *list_display, "values_before", "values_after", "digest")

    values_before, values_after = document("before"), document("after")
    applies_to = text("row.applies_to", "applies to")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        for entry, row in zip(rows, entry_rows(rows), strict=True):
            entry.row = row


@admin.register(ChainHead)
class ChainHeadAdmin(ScopedAdmin):
    section, icon, rank = "Security", "link", 1
    view_permissions = (Permission.AUDIT_READ,)
    list_display = ("number", "digest")
