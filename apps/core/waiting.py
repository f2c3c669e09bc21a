"""Long polling for `?wait=`: holds a request until something has happened."""

import threading
import time
from collections.abc import Callable, Collection, Hashable
from typing import Generic, TypeVar

from django.conf import settings

from apps.core.database import release_connection

K = TypeVar("K", bound=Hashable)

LONGEST_WAIT_SECONDS = 30
# For the answer to a request that could not wait, or its caller would ask again at once.
RETRY_LATER_HEADERS = {"Retry-After": "2"}
_POLL_SECONDS = 0.1

# A waiting request counts against its key's concurrency limit (apps.installation.overload). Only half of that many
# may wait in a process, so that waiting never keeps a key from starting runs or reporting usage.
_waiting_limit = threading.BoundedSemaphore(settings.REQUESTS_AT_ONCE_FOR_A_KEY // 2)


class Watch(Generic[K]):
    """Requests that wait for the same kind of thing. One of them polls the database for them all."""

    def __init__(self, which_happened: Callable[[Collection[K]], Collection[K]]) -> None:
        self._which_happened = which_happened
        self._changed = threading.Condition()
        self._waiting: dict[object, K] = {}
        self._someone_polls = False

    def wait(self, key: K, seconds: float) -> bool:
        """Returns False, at once, if too many requests are waiting already."""
        if not _waiting_limit.acquire(blocking=False):
            return False
        waiter, deadline = object(), time.monotonic() + min(seconds, LONGEST_WAIT_SECONDS)
        try:
            release_connection()
            with self._changed:
                self._waiting[waiter] = key
                self._changed.wait_for(
                    lambda: waiter not in self._waiting or not self._someone_polls, deadline - time.monotonic()
                )
                if self._someone_polls or waiter not in self._waiting:
                    return True
                self._someone_polls = True
            self._poll(waiter, deadline)
        finally:
            with self._changed:
                self._waiting.pop(waiter, None)
            _waiting_limit.release()
        return True

    def _poll(self, own_waiter: object, deadline: float) -> None:
        try:
            while own_waiter in self._waiting and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(_POLL_SECONDS, left))
                with self._changed:
                    polled = dict(self._waiting)
                happened = self._which_happened(set(polled.values()))
                release_connection()
                with self._changed:
                    for waiter in [waiter for waiter, key in polled.items() if key in happened]:
                        self._waiting.pop(waiter, None)
                    if happened:
                        self._changed.notify_all()
        finally:
            with self._changed:
                self._someone_polls = False
                self._changed.notify_all()


def wait_until(happened: Callable[[], bool], seconds: float) -> bool:
    """For a wait that shares its query with no other."""
    return Watch[None](lambda keys: keys if happened() else ()).wait(None, seconds)
