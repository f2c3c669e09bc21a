"""How often to ask, so that the next in line hears at once and a long line costs the server little."""

import math
import random
import time

from runcap_client.errors import WaitTimeout

# Those this near the front hold a request open. The server has few seats for that.
FRONT_OF_LINE = 16
_SECONDS_PER_PLACE = 0.1


class Pace:
    def __init__(self, timeout: float | None, longest: float) -> None:
        self._began = time.monotonic()
        self._timeout = timeout
        self._longest = longest
        self._last_seen: tuple[float, int] | None = None

    def longest(self) -> float:
        """The most that the next pause or held request may take."""
        left = math.inf if self._timeout is None else self._began + self._timeout - time.monotonic()
        if left <= 0:
            raise WaitTimeout(f"Gave up after waiting {self._timeout:g} s.")
        return min(self._longest, left)

    def in_line(self, position: int) -> float:
        now, seconds = time.monotonic(), position * _SECONDS_PER_PLACE
        if self._last_seen and (moved := self._last_seen[1] - position) > 0:
            # Half the time that the line, at its present speed, takes to get here.
            seconds = min(seconds, position * (now - self._last_seen[0]) / moved / 2)
        self._last_seen = now, position
        return self._spread(seconds)

    def turned_away(self, retry_after: float) -> float:
        """The longer the wait has been, the less a late answer adds to it."""
        return self._spread(max(retry_after, time.monotonic() - self._began))

    def _spread(self, seconds: float) -> float:
        return min(seconds, self.longest()) * random.uniform(0.8, 1)
