from django.urls import path

from apps.console import settings
from apps.ui.navigation import Item, settings_tabs, sidebar
from apps.workspaces.permissions import Permission

sidebar.add(Item("Settings", "settings", 230, "settings", [Permission.WORKSPACE_MANAGE]))
settings_tabs.add(Item("General", "settings", 10))

urlpatterns = [
    path("", settings.Settings.as_view(), name="overview"),
    path("settings/", settings.Settings.as_view(), name="settings"),
]
