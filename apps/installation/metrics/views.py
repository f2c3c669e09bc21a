from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare


class _Everything:
    def collect(self) -> list[Any]:
        from apps.installation.metrics import requests, state

        return [*requests.collect(), *state.collect()]


def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return HttpResponse("Metrics are off. Set RUNCAP_METRICS_TOKEN.\n", "text/plain", 404)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token.strip(), settings.METRICS_TOKEN):
        advice = "Send the value of RUNCAP_METRICS_TOKEN as: Authorization: Bearer TOKEN\n"
        return HttpResponse(advice, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

    return HttpResponse(generate_latest(_Everything()), CONTENT_TYPE_PLAIN_0_0_4, headers={"Cache-Control": "no-store"})
