"""Logs and metrics."""

import secrets
import sys

from django.core.exceptions import ImproperlyConfigured

from config import environment
from config.settings.base import DATA_DIR

_format = environment.variable("LOG_FORMAT").lower() or ("text" if sys.stderr.isatty() else "json")
if _format not in ("json", "text"):
    raise ImproperlyConfigured(f"RUNCAP_LOG_FORMAT must be json or text, not {_format!r}.")

LOGGING_CONFIG = "config.logs.configure"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "config.logs.JsonLines"}, "text": {"()": "config.logs.Text"}},
    "handlers": {"stderr": {"class": "config.logs.Handler", "formatter": _format}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "apps": {"level": "INFO"},
        "django": {"handlers": [], "level": "WARNING"},
        # A 4xx is the caller's to read, and a flood of them must not fill the disk.
        "django.request": {"level": "ERROR"},
        # It warns of each attempt to connect, dozens a second. The request or job that fails logs the cause.
        "psycopg.pool": {"level": "ERROR"},
    },
}

METRICS_TOKEN = environment.variable("METRICS_TOKEN")
if METRICS_TOKEN and len(METRICS_TOKEN) < 16:
    raise ImproperlyConfigured("RUNCAP_METRICS_TOKEN needs at least 16 characters. Try: openssl rand -hex 32")
# A server's processes are forked after this is read, so they share the folder, and no other server does.
METRICS_FOLDER = DATA_DIR / "metrics" / secrets.token_hex(8)
