"""A concurrency limit for one web process, shared fairly: further requests queue briefly, and are then refused."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

from apps.core.errors import Busy

logger = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 10


class Caller(NamedTuple):
    group: Hashable  # a workspace's id, or a name. It is logged.
    member: Hashable  # a key, or a browser


class Overloaded(Busy):
    detail = "Runcap has more requests than it can answer. Try again in a moment."


class _Waiter(NamedTuple):
    amount: int
    since: float
    admitted: "asyncio.Future[bool]"


class ConcurrencyLimiter:
    """Serves groups round-robin, and each group's members too, so a caller's flood delays only its own requests."""

    def __init__(self, what: str, *, limit: int, limit_per_group: int, timeout_seconds: float | None) -> None:
        self._what = what
        self._free = limit
        self._limit_per_group = limit_per_group
        self._timeout = timeout_seconds
        self._used: Counter[Hashable] = Counter()
        # Both levels are in the order in which they are next served.
        self._queues: dict[Hashable, dict[Hashable, deque[_Waiter]]] = {}
        self._refused: Counter[Hashable] = Counter()
        self._log_after = 0.0

    def hold(self, caller: Caller, amount: int = 1) -> "_Hold":
        """For `async with`, which raises `Overloaded` if the request is refused."""
        return _Hold(self, caller, amount)

    async def acquire(self, caller: Caller, amount: int) -> None:
        if caller.group not in self._queues and self._fits(caller.group, amount):
            self._take(caller.group, amount)
            return
        queue = self._queues.setdefault(caller.group, {}).setdefault(caller.member, deque())
        now = time.monotonic()
        # A burst may wait. Behind a queue that has stopped keeping up, waiting would only delay the refusal.
        if queue and self._timeout and now - queue[0].since > self._timeout / 2:
            raise self._refusal(caller)
        loop = asyncio.get_running_loop()
        queue.append(waiter := _Waiter(amount, now, loop.create_future()))
        timer = self._timeout and loop.call_later(self._timeout, self._give_up, caller, waiter)
        self._admit_waiting()
        try:
            admitted = await asyncio.shield(waiter.admitted)
        except asyncio.CancelledError:
            self._give_up(caller, waiter)
            if waiter.admitted.result():
                self.release(caller, amount)
            raise
        finally:
            if timer:
                timer.cancel()
        if not admitted:
            raise self._refusal(caller)

    def release(self, caller: Caller, amount: int) -> None:
        self._take(caller.group, -amount)
        if not self._used[caller.group]:
            self._used.pop(caller.group)
        if self._queues:
            self._admit_waiting()

    def _fits(self, group: Hashable, amount: int) -> bool:
        return amount <= self._free and self._used[group] + amount <= self._limit_per_group

    def _take(self, group: Hashable, amount: int) -> None:
        self._free -= amount
        self._used[group] += amount

    def _admit_waiting(self) -> None:
        while self._free and (caller := self._next_that_fits()):
            members = self._queues[caller.group] = self._queues.pop(caller.group)
            waiter = members[caller.member][0]
            members[caller.member] = members.pop(caller.member)
            self._take(caller.group, waiter.amount)
            self._answer(caller, waiter, True)

    def _next_that_fits(self) -> Caller | None:
        for group, members in self._queues.items():
            member, queue = next(iter(members.items()))
            if self._fits(group, queue[0].amount):
                return Caller(group, member)
        return None

    def _give_up(self, caller: Caller, waiter: _Waiter) -> None:
        if not waiter.admitted.done():
            self._answer(caller, waiter, False)
            self._admit_waiting()  # a smaller amount behind it may fit

    def _answer(self, caller: Caller, waiter: _Waiter, admitted: bool) -> None:
        members = self._queues[caller.group]
        members[caller.member].remove(waiter)
        if not members[caller.member]:
            del members[caller.member]
        if not members:
            del self._queues[caller.group]
        waiter.admitted.set_result(admitted)

    def _refusal(self, caller: Caller) -> Overloaded:
        self._refused[caller.group] += 1
        if (now := time.monotonic()) >= self._log_after:
            ((group, _),) = self._refused.most_common(1)
            source = f"workspace {group}" if isinstance(group, int) else group
            message = "Overloaded with %s, most from %s. Requests refused since the last such message: %s."
            logger.warning(message, self._what, source, self._refused.total())
            self._refused.clear()
            self._log_after = now + _LOG_EVERY_SECONDS
        return Overloaded()


class _Hold(NamedTuple):
    limiter: ConcurrencyLimiter
    caller: Caller
    amount: int

    async def __aenter__(self) -> None:
        await self.limiter.acquire(self.caller, self.amount)

    async def __aexit__(self, *_: object) -> None:
        self.limiter.release(self.caller, self.amount)
