from django.urls import include, path

workspace_pages = [
    path("", include("apps.console.urls")),
    path("", include("apps.policies.urls")),
    path("", include("apps.events.urls")),
]

urlpatterns = [
    path("w/<id:workspace>/", include(workspace_pages)),
    path("", include("apps.accounts.urls")),
    path("", include("apps.ui.urls")),
]
