from django.urls import path

from apps.console.usage import views
from apps.ui.navigation import Item, sidebar
from apps.workspaces.permissions import Permission

sidebar.add(Item("Usage", "usage", 32, "usage", [Permission.LIMIT_READ]))
views.usage_tabs.add(Item("Over time", "usage", 10))
views.usage_tabs.add(Item("Statements", "statements", 20))

urlpatterns = [
    path("usage/", views.UsagePage.as_view(), name="usage"),
    path("usage/statements/", views.Statements.as_view(), name="statements"),
    path("usage/statement.csv", views.StatementFile.as_view(), name="statement"),
    path("usage/foresight/", views.Foresight.as_view(), name="foresight"),
]
