"""Delivers the spool: in order, in batches, and by one thread of one process at a time.

The locks only spare the server. Every request carries its id, so one that arrives twice counts once.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from runcap_client.batches import Post, in_batches
from runcap_client.errors import ApiError, Busy, RuncapError, Unreachable
from runcap_client.files import file_lock
from runcap_client.forks import PerProcess
from runcap_client.spool import Spool
from runcap_client.states import Json

logger = logging.getLogger(__package__)

# A process that holds the lock and delivers nothing for this long may be suspended, and is no longer waited for.
_STALLED_SECONDS = 20

SendAll = Callable[[Sequence[Post], float], list[Json | RuncapError]]


class Replay(PerProcess):
    def __init__(self, spool: Spool, send_all: SendAll, send_heartbeats: Callable[[float], None]) -> None:
        self._spool, self._send_all, self._send_heartbeats = spool, send_all, send_heartbeats
        super().__init__()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._held_back: set[str] = set()
        self._failure: tuple[float, str] | None = None

    def catch_up(self, retry_seconds: float, wait_seconds: float = 0, *, with_held_back: bool = False) -> None:
        """Returns once all that is in the spool now has been tried, by whichever thread or process.

        It waits for another's delivery for `retry_seconds`, or for `wait_seconds` if that is longer.
        """
        began, wait_seconds = time.monotonic(), max(wait_seconds, retry_seconds)
        if not (due := self._spool.names() - (set() if with_held_back else self._held_back)):
            return
        if not self._lock.acquire(timeout=wait_seconds):
            raise Busy("What was kept during an outage is still being delivered.")
        try:
            if self._failure and self._failure[0] > began:  # those who waited need not each find out again
                raise Unreachable(self._failure[1])
            if due & self._spool.names() - (set() if with_held_back else self._held_back):
                try:
                    self._replay(began + wait_seconds, retry_seconds)
                except Unreachable as outage:
                    self._failure = time.monotonic(), str(outage)
                    raise
        finally:
            self._lock.release()

    def _replay(self, deadline: float, retry_seconds: float) -> None:
        # The runs take their slots back before a finish can pass one on. It also shows whether the server is there,
        # so that processes do not queue for the lock only to find that out one by one.
        self._send_heartbeats(retry_seconds)
        with file_lock(self._spool.folder / "replay.lock", self._while_delivering(deadline)):
            blocked: set[tuple[str, str]] = set()
            names = self._spool.names()
            # A listing may miss a file that is being added, and yet show the next. A second one has both.
            last = max(names, default="")
            names = {name for name in self._spool.names() if name <= last}
            for batch in in_batches(self._spool.entries(names)):
                self._deliver(batch, blocked, retry_seconds)
            self._held_back = names & self._spool.names()

    def _while_delivering(self, deadline: float) -> Callable[[], bool]:
        oldest, since = min(self._spool.names(), default=None), time.monotonic()

        def keep_waiting() -> bool:
            nonlocal oldest, since
            now = time.monotonic()
            if now - since > _STALLED_SECONDS:
                before, oldest, since = oldest, min(self._spool.names(), default=None), now
                return oldest != before
            if now > deadline:
                raise Busy("Another process is still delivering what was kept during an outage.")
            return True

        return keep_waiting

    def _deliver(self, batch: list[tuple[str, Post]], blocked: set[tuple[str, str]], retry_seconds: float) -> None:
        """A request that fails holds back only the later ones of its run or decision."""
        if not (batch := [(name, post) for name, post in batch if post.subject not in blocked]):
            return
        try:
            results = self._send_all([post for _, post in batch], retry_seconds)
        except ApiError as error:
            if error.status == 401:
                raise
            if len(batch) > 1:  # one of them may have failed the whole batch
                self._deliver(batch[: len(batch) // 2], blocked, retry_seconds)
                self._deliver(batch[len(batch) // 2 :], blocked, retry_seconds)
                return
            results = [error]
        for index, ((name, post), result) in enumerate(zip(batch, results, strict=True)):
            if not isinstance(result, RuncapError):
                self._spool.remove(name)
            elif not isinstance(result, ApiError):
                if not index:
                    raise result
                self._deliver(batch[index:], blocked, retry_seconds)  # the server became busy partway
                return
            elif result.status == 403 or result.status >= 500 or post.subject in blocked:
                blocked.add(post.subject)
            elif result.status == 413 and "payload" in post.body:
                # The run has happened, and its usage counts only if its start does.
                logger.warning("Run %s is recorded without its payload, which is too large.", post.body["id"])
                body = {field: value for field, value in post.body.items() if field != "payload"}
                self._deliver([(name, Post(post.path, body)), *batch[index + 1 :]], blocked, retry_seconds)
                return
            else:
                self._spool.mark_refused(name, str(result))
