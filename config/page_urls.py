from django.urls import include, path

urlpatterns = [
    path("w/<id:workspace>/", include("apps.console.urls")),
    path("", include("apps.console.accounts.urls")),
    path("", include("apps.ui.urls")),
]
