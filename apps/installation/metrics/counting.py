"""The hook that counts requests. Without a token it adds nothing, and prometheus_client is never loaded."""

from collections.abc import Callable
from time import perf_counter

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

GetResponse = Callable[[HttpRequest], HttpResponseBase]


def counted(get_response: GetResponse) -> GetResponse:
    if not settings.METRICS_TOKEN:
        return get_response
    from apps.installation.metrics.requests import record

    def answer(request: HttpRequest) -> HttpResponseBase:
        began = perf_counter()
        response = get_response(request)
        record(request, response, perf_counter() - began)
        return response

    return answer
