from django.urls import include, path

workspace_pages = [
    path("", include("apps.console.urls")),
    path("", include("apps.console.policies.urls")),
    path("", include("apps.console.events.urls")),
    path("", include("apps.console.prices.urls")),
    path("", include("apps.console.usage.urls")),
    path("", include("apps.console.alerts.urls")),
]

urlpatterns = [
    path("w/<id:workspace>/", include(workspace_pages)),
    path("", include("apps.console.accounts.urls")),
    path("", include("apps.ui.urls")),
]
