from django.contrib import admin

from apps.ui.admin_site.columns import amount, dollars
from apps.ui.admin_site.scoped import LogAdmin, ScopedAdmin
from apps.usage.models import Cursor, RunCost


@admin.register(Cursor)
class CursorAdmin(ScopedAdmin):
    icon = "stacked_bar_chart"
    list_display = ("__str__", "timezone")


@admin.register(RunCost)
class RunCostAdmin(LogAdmin):
    section, icon = "Installation", "payments"
    list_display = ("__str__", "created_at", "used", "spent")

    used, spent = amount("tokens"), dollars("cost")
