"""django-allauth's OpenID Connect client, pointed at the one provider in the settings."""

from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.helpers import render_authentication_error
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from requests import RequestException

from apps.core.links import absolute_url

_ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


class Client(OpenIDConnectOAuth2Adapter):
    @property
    def openid_config(self) -> dict[str, Any]:
        config: dict[str, Any] = super().openid_config
        if not all(config.get(name) for name in _ENDPOINTS):
            raise OAuth2Error("The discovery document lacks an endpoint.")
        return config

    def get_client(self, request: HttpRequest, app: SocialApp) -> Any:
        """This is the first to ask the provider anything, and django-allauth does not expect it to fail."""
        try:
            return super().get_client(request, app)
        except (RequestException, OAuth2Error) as error:
            page = render_authentication_error(request, self.get_provider(), exception=error)
            raise ImmediateHttpResponse(page) from None

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return absolute_url(reverse("sso_callback"))

    def complete_login(self, request: HttpRequest, app: SocialApp, token: Any, **kwargs: Any) -> Any:
        login = super().complete_login(request, app, token, **kwargs)
        # OpenID Connect requires both checks, and django-allauth makes neither.
        if login.account.extra_data.get("id_token", {}).get("sub") != login.account.uid:
            raise OAuth2Error("There is no ID token, or it is about someone else.")
        return login


class Provider(OpenIDConnectProvider):
    oauth2_adapter_class = Client

    @classmethod
    def configured(cls, request: HttpRequest) -> "Provider":
        app = SocialApp(
            provider=cls.id,
            # Identities are stored under it, so a subject of one issuer is never taken for that of another.
            provider_id=settings.OIDC_ISSUER,
            name=settings.OIDC_NAME,
            client_id=settings.OIDC_CLIENT_ID,
            secret=settings.OIDC_CLIENT_SECRET,
            settings={"server_url": settings.OIDC_ISSUER, "oauth_pkce_enabled": True},
        )
        return cls(request, app=app)
