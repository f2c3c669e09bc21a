"""Long polling for `?wait=`: holds a request until something has happened. A waiting request has no thread."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from django.conf import settings

from apps.core.threads import in_thread

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1
# With thousands waiting, a poll takes long enough to matter. The pause after it is this many times as long.
_PAUSE_FACTOR = 5

# Each workspace's waiting requests in this process, oldest first.
_waiting: dict[int, dict["asyncio.Future[bool]", None]] = {}
_number_waiting = 0


class Watch(Generic[K]):
    """Requests that wait for the same kind of thing. One query polls the database for them all."""

    def __init__(self, which_happened: Callable[[Collection[K]], Collection[K]]) -> None:
        self.which_happened = which_happened
        self.keys: dict[asyncio.Future[bool], K] = {}
        self._polling: asyncio.Task[None] | None = None

    def add(self, waiter: "asyncio.Future[bool]", key: K) -> None:
        self.keys[waiter] = key
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())

    async def _poll(self) -> None:
        spent = 0.0
        while self.keys:
            await asyncio.sleep(max(_POLL_SECONDS, _PAUSE_FACTOR * spent))
            happened, spent = await in_thread(self._query, set(self.keys.values()))
            if happened:
                for waiter in [waiter for waiter, key in self.keys.items() if key in happened]:
                    _wake(waiter, True)

    def _query(self, keys: set[K]) -> tuple[set[K], float]:
        began = time.thread_time()
        try:
            happened = set(self.which_happened(keys))
        except Exception as error:
            logger.warning("Waking %s waiting requests, since their poll failed: %s", len(keys), error)
            happened = keys  # each then reads for itself, and is told of any outage
        return happened, time.thread_time() - began


@dataclass(frozen=True, slots=True)
class LongPoll(Generic[K]):
    """Its result is the headers for the answer: `Retry-After` if it ended early because too many were waiting."""

    watch: Watch[K]
    workspace_id: int
    key: K
    seconds: float

    resumes_in_thread = True

    def result(self) -> dict[str, str]:
        deadline = time.monotonic() + self.seconds
        while not self.watch.which_happened([self.key]) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return {}

    async def aresult(self) -> dict[str, str]:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[bool] = loop.create_future()
        timer = loop.call_later(self.seconds, _wake, waiter, True)
        self.watch.add(waiter, self.key)
        _enter(self.workspace_id, waiter)
        try:
            return {} if await waiter else {"Retry-After": "2"}
        finally:
            timer.cancel()
            del self.watch.keys[waiter]
            _leave(self.workspace_id, waiter)


def end_all_waits() -> None:
    """For a process that is ending. Requests that come later do not wait either."""
    settings.MOST_LONG_POLLS = 0
    for waiters in _waiting.values():
        for waiter in waiters:
            _wake(waiter, False)


def _enter(workspace_id: int, waiter: "asyncio.Future[bool]") -> None:
    """One workspace may have every place, but gives one up whenever a workspace that has fewer needs it."""
    global _number_waiting
    _waiting.setdefault(workspace_id, {})[waiter] = None
    _number_waiting += 1
    if _number_waiting > settings.MOST_LONG_POLLS:
        largest = max(_waiting, key=lambda each: (len(_waiting[each]), each == workspace_id))
        ended = waiter if largest == workspace_id else next(iter(_waiting[largest]))
        _leave(largest, ended)
        _wake(ended, False)


def _leave(workspace_id: int, waiter: "asyncio.Future[bool]") -> None:
    global _number_waiting
    if waiter in (waiters := _waiting.get(workspace_id, {})):
        del waiters[waiter]
        _number_waiting -= 1
        if not waiters:
            del _waiting[workspace_id]


def _wake(waiter: "asyncio.Future[bool]", waited: bool) -> None:
    if not waiter.done():
        waiter.set_result(waited)
