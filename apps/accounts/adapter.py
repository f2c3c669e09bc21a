"""What Runcap changes in django-allauth's signing in. Every way in passes through here."""

import logging
import time
from datetime import timedelta
from typing import Any

from allauth.account import app_settings
from allauth.account.adapter import DefaultAccountAdapter
from allauth.mfa.utils import is_mfa_enabled
from django.http import HttpRequest
from django.urls import reverse

from apps.accounts import mail
from apps.accounts.links import password_link_for_key
from apps.workspaces.models import User

logger = logging.getLogger(__name__)

# The provider does not tell Runcap when it removes someone, so this is how long they can stay.
_SINGLE_SIGN_ON_LIFE = timedelta(hours=12)
_SIGNED_IN_AT = "signed_in_at"
# The next page already shows these.
_UNSAID = ("logged_in.txt", "logged_out.txt", "recovery_codes_generated.txt")


class AccountAdapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": "That email address and password do not match an account.",
        "too_many_login_attempts": "Too many failed attempts. Wait five minutes, then try again.",
    }

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def get_reset_password_from_key_url(self, key: str) -> str:
        return password_link_for_key(key)

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        mail.send(self.render_mail(template_prefix, email, context))

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if not message_template.endswith(_UNSAID):
            super().add_message(request, level, message_template, *args, **kw)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # Not the email address: people type their password into that field too.
        logger.info("A wrong password came from %s", self.get_client_ip(request))

    def post_login(self, request: HttpRequest, user: User, *, signal_kwargs: Any, **kwargs: Any) -> Any:
        by_provider = "sociallogin" in (signal_kwargs or {})
        if by_provider:
            request.session.set_expiry(_SINGLE_SIGN_ON_LIFE)
        request.session[_SIGNED_IN_AT] = time.time()
        logger.info("Person %s signed in with %s", user.pk, "single sign-on" if by_provider else "a password")
        return super().post_login(request, user, signal_kwargs=signal_kwargs, **kwargs)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("account")

    # Changing how one signs in takes fresh proof, so that an open session is not enough.

    def is_reauthentication_required(self, *, app: str, **kwargs: Any) -> bool:
        age = abs(time.time() - self.request.session.get(_SIGNED_IN_AT, 0))  # the clock may have gone back
        return bool(age >= app_settings.REAUTHENTICATION_TIMEOUT and super().is_reauthentication_required(app=app))

    def get_reauthentication_methods(self, user: User) -> list[dict[str, str]]:
        """Only the strongest that the person has."""
        name = "mfa_reauthenticate" if is_mfa_enabled(user) else "account_reauthenticate"
        return [{"id": name.removeprefix("account_"), "description": "", "url": reverse(name)}]
