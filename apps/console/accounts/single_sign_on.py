from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.core.internal import ratelimit
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from django.conf import settings
from django.http import Http404, HttpRequest
from django.views.decorators.cache import never_cache

from apps.accounts.sso.provider import Provider


def _provider(request: HttpRequest) -> Provider:
    if not settings.OIDC_ISSUER:
        raise Http404
    return Provider.configured(request)


@never_cache
@ratelimit.decorator(app="allauth.account", action="single_sign_on", limit_get=True)
def start(request: HttpRequest) -> Any:
    """A link and not a form, because the content security policy lets no form lead to another site."""
    return _provider(request).redirect(request, process="login", next_url=get_next_redirect_url(request))


@never_cache
def callback(request: HttpRequest) -> Any:
    return OAuth2CallbackView.adapter_view(_provider(request).get_oauth2_adapter(request))(request)
