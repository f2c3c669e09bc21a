from django.urls import URLPattern, URLResolver, include, path

from apps.console.alerts import views
from apps.ui.navigation import Item, sidebar
from apps.workspaces.permissions import Permission

sidebar.add(Item("Alerts", "alerts", 38, "warning", [Permission.LIMIT_READ]))
views.tabs.add(Item("History", "alerts", 10))
views.tabs.add(Item("Recipients", "alert_recipients", 20))
views.tabs.add(Item("Thresholds", "alert_thresholds", 30))

_recipient = [
    path("", views.RecipientPage.as_view(), name="alert_recipient"),
    path("edit/", views.EditRecipient.as_view(), name="edit_alert_recipient"),
    path("remove/", views.RemoveRecipient.as_view(), name="remove_alert_recipient"),
    path("deliveries/<int:notification>/", views.NotificationPage.as_view(), name="alert_delivery"),
]
_alerts: list[URLPattern | URLResolver] = [
    path("", views.AlertList.as_view(), name="alerts"),
    path("thresholds/", views.ThresholdList.as_view(), name="alert_thresholds"),
    path("thresholds/new/", views.AddThreshold.as_view(), name="add_alert_threshold"),
    path("thresholds/<int:threshold>/remove/", views.RemoveThreshold.as_view(), name="remove_alert_threshold"),
    path("recipients/", views.RecipientList.as_view(), name="alert_recipients"),
    path("recipients/new/", views.AddRecipient.as_view(), name="add_alert_recipient"),
    path("recipients/<int:recipient>/", include(_recipient)),
]

urlpatterns = [path("alerts/", include(_alerts))]
