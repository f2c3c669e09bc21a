"""The time that changes are dated with, and its steps. The demo sets it, to make its history with the real engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

# Clocks that differ by no more than this are taken to agree.
TOLERANCE = timedelta(seconds=30)

_set_to: ContextVar[datetime | None] = ContextVar("clock", default=None)


def now() -> datetime:
    return _set_to.get() or datetime.now(UTC)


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
