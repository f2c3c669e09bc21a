from typing import Any

from allauth.mfa.base.views import AuthenticateView
from allauth.mfa.totp.views import ActivateTOTPView
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponseBadRequest


def authenticate(request: HttpRequest) -> Any:
    if request.method == "POST" and "code" not in request.POST:  # django-allauth would take it for a security key
        return HttpResponseBadRequest("Send a code.")
    return AuthenticateView.as_view()(request)


class _Activate(ActivateTOTPView):
    def form_valid(self, form: Any) -> Any:
        """The person's other sessions never gave a code, so they end."""
        response = super().form_valid(form)
        self.request.user.end_sessions()
        update_session_auth_hash(self.request, self.request.user)
        return response


activate = _Activate.as_view()
