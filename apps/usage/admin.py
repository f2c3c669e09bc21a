from django.contrib import admin

from apps.backoffice.scoped import ScopedAdmin
from apps.usage.models import Cursor


@admin.register(Cursor)
class CursorAdmin(ScopedAdmin):
    icon = "stacked_bar_chart"
    list_display = ("__str__", "timezone")
