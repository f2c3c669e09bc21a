"""What a counter is. Limits and policies are two ways of judging one."""

from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec


class Window(NamedTuple):
    """A day, week or month of the calendar."""

    start: datetime  # included
    end: datetime  # excluded
    label: str  # names the window among those of its period


class Counter(msgspec.Struct, frozen=True, cache_hash=True):
    """Names one count. An amount is held in it while work is under way, and settled in it once the work is done.

    A settled amount counts for as long as it is in the window. A held one counts until it is released, so the holds
    of a calendar counter are kept in a counter with no window, which several may share.
    """

    measure: str  # what is counted; for a rolling counter, an id from the workspace's lock
    group: str  # for whom, such as a project or a customer
    window: Window | timedelta | None = None  # a length makes it a rolling counter

    @property
    def is_rolling(self) -> bool:
        return isinstance(self.window, timedelta)


class Amounts(msgspec.Struct, frozen=True):
    settled: int = 0
    held: int = 0
