from django.urls import include, path

workspace_pages = [
    path("", include("apps.console.urls")),
    path("", include("apps.policies.urls")),
    path("", include("apps.events.urls")),
    path("", include("apps.prices.urls")),
    path("", include("apps.usage.urls")),
    path("", include("apps.alerts.urls")),
]

urlpatterns = [
    path("w/<id:workspace>/", include(workspace_pages)),
    path("", include("apps.accounts.urls")),
    path("", include("apps.ui.urls")),
]
