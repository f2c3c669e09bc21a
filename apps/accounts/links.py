"""Links that let someone in. They are for the operator's terminal and the person's own inbox, never for a page."""

from allauth.account.forms import default_token_generator
from allauth.account.utils import user_pk_to_url_str
from django.conf import settings
from django.core import signing
from django.urls import reverse

from apps.core.errors import Conflict
from apps.core.links import absolute_url
from apps.workspaces.models import User

_FIRST_ADMIN = signing.TimestampSigner(salt="runcap.first-admin")
_FIRST_ADMIN_SECONDS = 24 * 3600


def nobody_has_an_account() -> bool:
    return not User.objects.filter(is_key=False).exists()


def first_admin_link() -> str | None:
    """It works for a day, and only until someone has an account. After that, there is none."""
    if not nobody_has_an_account():
        return None
    return absolute_url(reverse("first_admin", args=[_FIRST_ADMIN.sign("first")]))


def opens_first_admin(token: str) -> bool:
    try:
        _FIRST_ADMIN.unsign(token, max_age=_FIRST_ADMIN_SECONDS)
    except signing.BadSignature:
        return False
    return nobody_has_an_account()


def set_password_link(person: User) -> str:
    """Whoever opens it owns the account, in every workspace. It works once, for three days."""
    if settings.OIDC_ONLY:
        raise Conflict("Passwords are turned off by RUNCAP_OIDC_ONLY. Unset it to use one.")
    return password_link_for_key(f"{user_pk_to_url_str(person)}-{default_token_generator.make_token(person)}")


def password_link_for_key(key: str) -> str:
    return absolute_url(reverse("account_reset_password_from_key", args=key.split("-", 1)))
