"""The hook that counts requests. Without a token it does nothing, and prometheus_client is never loaded."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase


def request_recorder() -> Callable[[HttpRequest, HttpResponseBase, float], None]:
    if not settings.METRICS_TOKEN:
        return lambda *_: None
    from apps.installation.metrics.requests import record

    return record
