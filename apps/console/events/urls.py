from django.urls import include, path

from apps.console.events import views
from apps.ui.navigation import Item, settings_tabs

settings_tabs.add(Item("Webhooks", "webhooks", 20))

_webhooks = [
    path("", views.WebhookList.as_view(), name="webhooks"),
    path("new/", views.AddWebhook.as_view(), name="add_webhook"),
    path("<int:webhook>/", views.WebhookPage.as_view(), name="webhook"),
    path("<int:webhook>/edit/", views.EditWebhook.as_view(), name="edit_webhook"),
    path("<int:webhook>/secret/", views.ReplaceSecret.as_view(), name="replace_webhook_secret"),
    path("<int:webhook>/remove/", views.RemoveWebhook.as_view(), name="remove_webhook"),
    path("<int:webhook>/deliveries/<int:delivery>/", views.DeliveryPage.as_view(), name="webhook_delivery"),
]

urlpatterns = [path("settings/webhooks/", include(_webhooks))]
