from django.contrib import admin
from django.contrib.admin.models import LogEntry

from apps.ui.admin_site.scoped import ScopedAdmin


@admin.register(LogEntry)
class LogEntryAdmin(ScopedAdmin):
    """What operators did to people's accounts, which belong to no workspace's audit trail."""

    icon = "manage_history"
    workspace_field = None
    list_display = ("action_time", "user", "object_repr", "get_change_message")

    @admin.display(description="change")
    def get_change_message(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
