from django.urls import path

from apps.console.exceptions import views
from apps.ui.navigation import Item, sidebar
from apps.workspaces.permissions import Permission

sidebar.add(Item("Exceptions", "exceptions", 205, "search", [Permission.AUDIT_READ]))

urlpatterns = [
    path("exceptions/", views.ExceptionsPage.as_view(), name="exceptions"),
    path("exceptions/export.csv", views.ExceptionsFile.as_view(), name="export_exceptions"),
]
