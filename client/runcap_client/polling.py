"""How long a wait for a slot or an approval may go on, and how often it asks."""

import math
import random
import time

from runcap_client.errors import WaitTimeout


class PollTimer:
    def __init__(self, timeout: float | None, longest: float) -> None:
        self._began = time.monotonic()
        self._timeout = timeout
        self._longest = longest

    def longest(self) -> float:
        """The most that the next pause or long poll may take. Raises WaitTimeout once the time is up."""
        left = math.inf if self._timeout is None else self._began + self._timeout - time.monotonic()
        if left <= 0:
            raise WaitTimeout(f"Gave up after waiting {self._timeout:g} s.")
        return min(self._longest, left)

    def interval_after_rejection(self, retry_after: float) -> float:
        """For when there is no room for a long poll. The longer the wait has been, the less a delay matters."""
        return min(max(retry_after, time.monotonic() - self._began), self.longest()) * random.uniform(0.8, 1)
