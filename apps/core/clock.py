"""The time that changes are dated with, and its steps. The demo sets it, to make its history with the real engine."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

logger = logging.getLogger(__name__)

# Clocks that differ by no more than this are taken to agree.
TOLERANCE = timedelta(seconds=30)
# A machine's clock may be this far from the database's. Two machines are then well within the tolerance.
MOST_DRIFT = TOLERANCE / 3

_correction = timedelta()
_set_to: ContextVar[datetime | None] = ContextVar("clock", default=None)


def now() -> datetime:
    return _set_to.get() or datetime.now(UTC) + _correction


def follow(read_shared_clock: Callable[[], float]) -> None:
    """Makes `now` agree with the clock that all machines share. It gives seconds since 1970.

    If machines disagreed about the day, the sweep would keep moving usage out of the window that one of them fills.
    """
    global _correction
    before, shared, after = time.time(), read_shared_clock(), time.time()
    least, most = timedelta(seconds=shared - after), timedelta(seconds=shared - before)
    if max(least - _correction, _correction - most) > MOST_DRIFT:
        _correction = (least + most) / 2
        logger.warning("This machine's clock is %+.0f seconds from the database's, which is used.", after - shared)


@contextmanager
def set_to(moment: datetime) -> Iterator[None]:
    token = _set_to.set(moment.astimezone(UTC))
    try:
        yield
    finally:
        _set_to.reset(token)


class Step(NamedTuple):
    """Two readings of the clock in a row that are far apart. Downtime looks the same as a clock that was set ahead."""

    before: datetime
    after: datetime
    # The earlier step that this one takes back. The clock was wrong between the two.
    undoes: "Step | None" = None

    @property
    def size(self) -> timedelta:
        return self.after - self.before

    @property
    def is_back(self) -> bool:
        return self.after < self.before

    @property
    def shift(self) -> timedelta:
        """What to add to a time that was written before this step. Unlike `size`, it leaves out any downtime."""
        if self.is_back:
            return self.size
        return -self.undoes.size if self.undoes else timedelta()

    def moved(self, deadline: datetime, latest: datetime) -> datetime:
        """A deadline by the clock as it is now. `latest` is what it would be if it were set afresh."""
        if self.is_back and deadline <= latest + TOLERANCE:  # it may have been set since the step
            return deadline
        return min(deadline + self.shift, latest)
