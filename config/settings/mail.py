"""Outgoing email, from RUNCAP_EMAIL_URL. Without it, pages offer links to copy and nothing is sent."""

from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from config import environment
from config.settings.base import PUBLIC_URL

_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
_url = environment.variable("EMAIL_URL")

EMAIL_IS_SET_UP = bool(_url)
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = environment.variable("EMAIL_FROM") or f"runcap@{urlsplit(PUBLIC_URL).hostname or 'localhost'}"

if _url:
    try:
        _default_port = _PORTS[urlsplit(_url).scheme]
        _server = environ.Env.email_url_config(_url)
        if not _server["EMAIL_HOST"]:
            raise ValueError
    except (KeyError, ValueError):
        # The value may hold a password, so it is not repeated.
        raise ImproperlyConfigured(
            "RUNCAP_EMAIL_URL must look like smtp+tls://user:password@mail.example.com:587 (or smtp+ssl://, or smtp://)."
        ) from None
    EMAIL_HOST = _server["EMAIL_HOST"]
    EMAIL_PORT = _server["EMAIL_PORT"] or _default_port
    EMAIL_HOST_USER = _server["EMAIL_HOST_USER"] or ""
    EMAIL_HOST_PASSWORD = _server["EMAIL_HOST_PASSWORD"] or ""
    EMAIL_USE_TLS = _server.get("EMAIL_USE_TLS", False)
    EMAIL_USE_SSL = _server.get("EMAIL_USE_SSL", False)
