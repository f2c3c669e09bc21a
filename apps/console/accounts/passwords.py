"""django-allauth's pages that take a password, as Runcap needs them."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.account import views as allauth
from allauth.account.internal.flows.reauthentication import is_reauthentication_required
from allauth.mfa.utils import is_mfa_enabled
from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.accounts import links, mail
from apps.events.outbound import NotSent
from apps.workspaces.models import User

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponse]


def unless_turned_off(view: View) -> View:
    @wraps(view)
    def answer(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if settings.OIDC_ONLY:
            return render(request, "console/accounts/no_passwords.html", status=403)
        return view(request, **arguments)

    return answer


class SignIn(allauth.LoginView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_context_data(**kwargs), "is_new_installation": links.nobody_has_an_account()}


class ResetPassword(allauth.PasswordResetView):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        if not mail.is_set_up():
            return render(request, "console/accounts/reset_without_mail.html")
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: forms.Form) -> Any:
        try:
            return super().form_valid(form)
        except NotSent as error:
            logger.error("The mail server did not take a password reset: %s %s", error, error.body.text)
            form.add_error(None, "The email could not be sent. Try again, or ask whoever runs Runcap for a link.")
            return self.form_invalid(form)


@login_required
def set_password(request: HttpRequest) -> Any:
    # django-allauth's decorator for this would keep the form, and so the password, in the session meanwhile.
    if is_reauthentication_required(request, app=""):
        return redirect_to_login(request.path, "account_reauthenticate")
    return allauth.password_set(request)


@login_required
def reauthenticate(request: HttpRequest) -> Any:
    """Someone with neither a password nor a second factor shows who they are by signing in again."""
    assert isinstance(request.user, User)
    if is_mfa_enabled(request.user) or (request.user.has_usable_password() and not settings.OIDC_ONLY):
        return allauth.reauthenticate(request)
    return render(request, "console/accounts/sign_in_again.html")
