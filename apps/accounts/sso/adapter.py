"""Decides who an identity from the provider is, and says why when it is nobody."""

import logging
import re
from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.http import HttpRequest
from django.shortcuts import render
from requests import RequestException

from apps.accounts.sso import rules
from apps.accounts.sso.provider import Provider
from apps.accounts.sso.services import link_identity
from apps.core.database import release_connection
from apps.core.errors import Refusal

logger = logging.getLogger(__name__)

_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
_TOKEN_ERROR = re.compile(r'"error": ?"([a-z_]{1,40})"')


class SocialAccountAdapter(DefaultSocialAccountAdapter):
    def get_provider(self, request: HttpRequest, provider: str, client_id: str | None = None) -> Provider:
        return Provider.configured(request)

    def get_requests_session(self) -> Any:
        release_connection()  # a slow provider must not keep the pool's connections from runners
        return super().get_requests_session()

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        if sociallogin.is_existing:
            return
        identity = sociallogin.account
        id_token, userinfo = identity.extra_data["id_token"], identity.extra_data["userinfo"]
        address = rules.verified_address(id_token, userinfo)
        if address is None:
            raise _failure(request, "unverified", 403, address=rules.address_in(userinfo) or rules.address_in(id_token))
        try:
            sociallogin.account = link_identity(identity.provider, identity.uid, address)
        except Refusal as refusal:
            raise _failure(request, "not_allowed", 403, detail=refusal.detail) from None
        sociallogin.user = sociallogin.account.user

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        state = extra_context.get("state") or {}
        next_url = state.get("next") or get_next_redirect_url(request)
        if isinstance(exception, RequestException):
            logger.warning("The single sign-on provider did not answer properly: %s", exception)
            raise _failure(request, "down", 502, next_url=next_url)
        if exception is not None:
            code = found[1] if (found := _TOKEN_ERROR.search(str(exception))) else ""
            logger.warning("Single sign-on failed (%s): %s", code or "no code", exception)
            raise _failure(request, "mismatch", 502, code=code, next_url=next_url)
        if not state:
            raise _failure(request, "expired", 400)
        # Only the standard's code is shown, because anyone can write the rest into a link.
        code = found[0] if (found := _ERROR_CODE.fullmatch(request.GET.get("error", ""))) else ""
        raise _failure(request, "refused", 403, code=code, next_url=next_url)


def _failure(request: HttpRequest, cause: str, status: int, **context: Any) -> Exception:
    page = render(request, "console/accounts/sso_failed.html", {"cause": cause, **context}, status=status)
    failure: Exception = ImmediateHttpResponse(page)
    return failure
