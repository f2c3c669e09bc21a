from typing import Any

from allauth.mfa.base.views import AuthenticateView
from django.http import HttpRequest, HttpResponseBadRequest


def authenticate(request: HttpRequest) -> Any:
    if request.method == "POST" and "code" not in request.POST:  # django-allauth would take it for a security key
        return HttpResponseBadRequest("Send a code.")
    return AuthenticateView.as_view()(request)
