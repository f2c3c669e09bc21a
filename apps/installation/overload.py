"""Overload: a web process works on a bounded number of requests, and tells those it cannot get to soon.

The web server's own queue has no clock and no order but arrival, so requests are taken from it at once and wait here.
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


class Entrance:
    """Callers take turns, so one that floods the process delays and loses only its own requests."""

    def __init__(self, *, places: int, places_each: int, most_waiting: int, patience_seconds: float) -> None:
        self._free = places
        self._places_each = places_each
        self._most_waiting = most_waiting
        self._patience = patience_seconds
        self._mutex = threading.Lock()
        self._inside: Counter[Hashable] = Counter()
        # In the order in which the callers are next served. Each request waits for its own lock to be released.
        self._lines: dict[Hashable, deque[threading.Lock]] = {}
        self._waiting = 0
        self._crowded_since: float | None = None

    def enter(self, caller: Hashable) -> bool:
        """After True, call `leave`."""
        with self._mutex:
            if self._free and self._inside[caller] < self._places_each:
                self._let_in(caller)
                return True
            if self._is_overloaded(caller):
                return False
            turn = threading.Lock()
            turn.acquire()
            self._lines.setdefault(caller, deque()).append(turn)
            self._waiting += 1
        if turn.acquire(timeout=self._patience):
            return True
        with self._mutex:
            if not turn.locked():  # its turn came just now
                return True
            self._stop_waiting(caller, turn)
            return False

    def leave(self, caller: Hashable) -> None:
        with self._mutex:
            self._free += 1
            self._inside[caller] -= 1
            if not self._inside[caller]:
                self._inside.pop(caller)
            for other, line in self._lines.items():
                if self._inside[other] < self._places_each:
                    turn = line[0]
                    self._lines[other] = self._lines.pop(other)
                    self._stop_waiting(other, turn)
                    self._let_in(other)
                    turn.release()
                    return

    def _let_in(self, caller: Hashable) -> None:
        self._free -= 1
        self._inside[caller] += 1

    def _stop_waiting(self, caller: Hashable, turn: threading.Lock) -> None:
        self._lines[caller].remove(turn)
        if not self._lines[caller]:
            del self._lines[caller]
        self._waiting -= 1
        if self._waiting < self._most_waiting // 4:
            self._crowded_since = None

    def _is_overloaded(self, caller: Hashable) -> bool:
        """A burst, however large, is not overload. A crowd that lasts is."""
        if self._waiting < self._most_waiting // 2:
            return False
        now = time.monotonic()
        self._crowded_since = self._crowded_since or now
        lasts = now - self._crowded_since > self._patience / 2
        return lasts and (caller in self._lines or self._waiting >= self._most_waiting)


_entrance = Entrance(
    places=settings.REQUESTS_AT_ONCE,
    places_each=settings.REQUESTS_AT_ONCE_FOR_A_KEY,
    most_waiting=settings.MOST_WAITING_REQUESTS,
    patience_seconds=settings.LONGEST_ENTRANCE_WAIT_SECONDS,
)


def in_turn(get_response: GetResponse) -> GetResponse:
    def answer(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(_ALWAYS_ANSWERED):
            return get_response(request)
        from_program = request.path_info.startswith("/api/")
        caller = request.META.get("HTTP_AUTHORIZATION") if from_program else "pages"
        if not _entrance.enter(caller):
            return HttpResponse(*(_FOR_PROGRAMS if from_program else _FOR_PEOPLE), 503, headers={"Retry-After": "1"})
        try:
            return get_response(request)
        finally:
            _entrance.leave(caller)

    return answer
