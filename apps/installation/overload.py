"""A concurrency limit for each web process: further requests queue briefly, and are then answered 503.

Granian's own queue has no timeout and cannot tell callers apart, so requests are taken from it at once and wait here.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Hashable

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from apps.core.api.errors import error_body
from apps.core.errors import Busy
from apps.installation.metrics.counting import GetResponse

# Were these refused, a load balancer would take every busy server out, and leave none.
_ALWAYS_ANSWERED = ("/healthz", "/readyz", "/metrics")
_OVERLOADED = "Runcap has more requests than it can answer. Try again in a moment."
_FOR_PROGRAMS = msgspec.json.encode(error_body(Busy(_OVERLOADED))), "application/json"
_FOR_PEOPLE = _OVERLOADED, "text/plain; charset=utf-8"


class ConcurrencyLimiter:
    """Serves the callers' queues round-robin, so one that floods the process delays and loses only its own requests."""

    def __init__(self, *, limit: int, limit_per_caller: int, most_waiting: int, timeout_seconds: float) -> None:
        self._free = limit
        self._limit_per_caller = limit_per_caller
        self._most_waiting = most_waiting
        self._timeout = timeout_seconds
        self._mutex = threading.Lock()
        self._active: Counter[Hashable] = Counter()
        # In the order in which the callers are next served. Each request waits for its own lock to be released.
        self._queues: dict[Hashable, deque[threading.Lock]] = {}
        self._waiting = 0
        self._long_queue_since: float | None = None

    def acquire(self, caller: Hashable) -> bool:
        """Returns False if the request is to be refused. After True, call `release`."""
        with self._mutex:
            if self._free and self._active[caller] < self._limit_per_caller:
                self._admit(caller)
                return True
            if self._is_overloaded(caller):
                return False
            waiter = threading.Lock()
            waiter.acquire()
            self._queues.setdefault(caller, deque()).append(waiter)
            self._waiting += 1
        if waiter.acquire(timeout=self._timeout):
            return True
        with self._mutex:
            if not waiter.locked():  # it was admitted just as the time ran out
                return True
            self._stop_waiting(caller, waiter)
            return False

    def release(self, caller: Hashable) -> None:
        with self._mutex:
            self._free += 1
            self._active[caller] -= 1
            if not self._active[caller]:
                self._active.pop(caller)
            for other, queue in self._queues.items():
                if self._active[other] < self._limit_per_caller:
                    waiter = queue[0]
                    self._queues[other] = self._queues.pop(other)
                    self._stop_waiting(other, waiter)
                    self._admit(other)
                    waiter.release()
                    return

    def _admit(self, caller: Hashable) -> None:
        self._free -= 1
        self._active[caller] += 1

    def _stop_waiting(self, caller: Hashable, waiter: threading.Lock) -> None:
        self._queues[caller].remove(waiter)
        if not self._queues[caller]:
            del self._queues[caller]
        self._waiting -= 1
        if self._waiting < self._most_waiting // 4:
            self._long_queue_since = None

    def _is_overloaded(self, caller: Hashable) -> bool:
        """Refuses at once only when the queue has stayed long for a while, so that a brief burst may still wait."""
        if self._waiting < self._most_waiting // 2:
            return False
        now = time.monotonic()
        self._long_queue_since = self._long_queue_since or now
        lasts = now - self._long_queue_since > self._timeout / 2
        return lasts and (caller in self._queues or self._waiting >= self._most_waiting)


_limiter = ConcurrencyLimiter(
    limit=settings.REQUESTS_AT_ONCE,
    limit_per_caller=settings.REQUESTS_AT_ONCE_FOR_A_KEY,
    most_waiting=settings.MOST_WAITING_REQUESTS,
    timeout_seconds=settings.REQUEST_QUEUE_TIMEOUT_SECONDS,
)


def limit_concurrency(get_response: GetResponse) -> GetResponse:
    def answer(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(_ALWAYS_ANSWERED):
            return get_response(request)
        from_program = request.path_info.startswith("/api/")
        caller = request.META.get("HTTP_AUTHORIZATION") if from_program else "pages"
        if not _limiter.acquire(caller):
            return HttpResponse(*(_FOR_PROGRAMS if from_program else _FOR_PEOPLE), 503, headers={"Retry-After": "1"})
        try:
            return get_response(request)
        finally:
            _limiter.release(caller)

    return answer
