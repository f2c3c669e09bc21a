"""Polling intervals, such that the front of a queue is told at once and a long queue costs the server little."""

import math
import random
import time

from runcap_client.errors import WaitTimeout

# Runs up to this position in the queue use long polling, of which the server allows only a few at once.
LONG_POLL_POSITIONS = 16
_SECONDS_PER_POSITION = 0.1


class PollTimer:
    def __init__(self, timeout: float | None, longest: float) -> None:
        self._began = time.monotonic()
        self._timeout = timeout
        self._longest = longest
        self._last_seen: tuple[float, int] | None = None

    def longest(self) -> float:
        """The most that the next pause or long poll may take. Raises WaitTimeout once the time is up."""
        left = math.inf if self._timeout is None else self._began + self._timeout - time.monotonic()
        if left <= 0:
            raise WaitTimeout(f"Gave up after waiting {self._timeout:g} s.")
        return min(self._longest, left)

    def interval_at(self, position: int) -> float:
        now, seconds = time.monotonic(), position * _SECONDS_PER_POSITION
        if self._last_seen and (moved := self._last_seen[1] - position) > 0:
            # Half the time that this run needs to reach the front, at the queue's present speed.
            seconds = min(seconds, position * (now - self._last_seen[0]) / moved / 2)
        self._last_seen = now, position
        return self._jittered(seconds)

    def interval_after_rejection(self, retry_after: float) -> float:
        """For when the server has no room for a long poll. The longer the wait has been, the less a delay matters."""
        return self._jittered(max(retry_after, time.monotonic() - self._began))

    def _jittered(self, seconds: float) -> float:
        return min(seconds, self.longest()) * random.uniform(0.8, 1)
