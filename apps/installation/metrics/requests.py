"""Counts of requests. Each web process keeps its own in mapped files, and a scrape adds them up."""

import logging
import os
import threading
from collections.abc import Iterable
from functools import cache

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from prometheus_client import Counter, Histogram, Metric, values
from prometheus_client.multiprocess import MultiProcessCollector

from apps.installation.metrics.slots import claim_slot
from config.routes import method_of, route_of

logger = logging.getLogger(__name__)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_OUTAGES = ("busy", "unavailable")
_opening = threading.Lock()


class _Counts:
    def __init__(self) -> None:
        slot = claim_slot(settings.METRICS_FOLDER)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(settings.METRICS_FOLDER)
        values.ValueClass = values.MultiProcessValue(lambda: slot)
        self.requests = Counter(
            "runcap_http_requests", "Requests answered.", ["route", "method", "status"], registry=None
        )
        self.seconds = Histogram(
            "runcap_http_request_duration_seconds",
            "Time taken to answer, including any ?wait=.",
            ["route", "method"],
            buckets=_SECONDS,
            registry=None,
        )
        outages = Counter("runcap_api_outage_answers", "API requests answered 503.", ["code"], registry=None)
        # They exist from the start, so that the first one shows as an increase.
        self.outages = {code: outages.labels(code) for code in _OUTAGES}


@cache
def _counts() -> _Counts | None:
    """Opened by the first request, which comes after the fork."""
    try:
        return _Counts()
    except OSError as error:
        logger.error("This process will not count its requests: %s", error)
        return None


@cache
def _series(route: str, method: str, status: int) -> tuple[_Counts, Counter, Histogram] | None:
    with _opening:
        counts = _counts()
    if counts is None:
        return None
    return (counts, counts.requests.labels(route, method, status), counts.seconds.labels(route, method))


def record(request: HttpRequest, response: HttpResponseBase, seconds: float) -> None:
    if series := _series(route_of(request), method_of(request), response.status_code):
        counts, requests, durations = series
        requests.inc()
        durations.observe(seconds)
        if response.status_code == 503 and request.path_info.startswith("/api/"):
            counts.outages["busy" if b'"busy"' in getattr(response, "content", b"") else "unavailable"].inc()


def collect() -> Iterable[Metric]:
    files = [str(path) for path in settings.METRICS_FOLDER.glob("*.db")]
    merged: Iterable[Metric] = MultiProcessCollector.merge(files)
    return merged
