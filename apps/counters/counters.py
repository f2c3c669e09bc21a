from collections import defaultdict
from collections.abc import Iterable

from apps.core.errors import UsageUnavailable
from apps.counters import rolling, totals
from apps.counters.counter import Amounts, Counter
from apps.workspaces.locks import Lock, LockState


class Counters:
    """A workspace's counters as one transaction sees them: what was stored, plus what it has changed."""

    def __init__(self, lock: LockState) -> None:
        # False while the table of totals cannot be used. Rolling counters are stored elsewhere, and do not mind.
        self.available = not lock.totals_stale
        self.settled_changes: dict[Counter, int] = defaultdict(int)
        self.held_changes: dict[Counter, int] = defaultdict(int)
        self._stored: dict[Counter, Amounts] = {}
        self._rolling = rolling.RollingTotals(lock.now)

    def load(self, counters: Iterable[Counter]) -> None:
        """Reads, together, those that have not been read yet. Otherwise each costs a query when it is asked for."""
        if missing := {counter for counter in counters if counter not in self._stored}:
            if rolling_counters := {counter for counter in missing if counter.is_rolling}:
                self._stored.update(self._rolling.read(rolling_counters))
            if self.available:
                totals.read(missing - rolling_counters, into=self._stored)

    def _read(self, counter: Counter) -> Amounts:
        self.load([counter])
        if counter not in self._stored:
            raise UsageUnavailable
        return self._stored[counter]

    def settled(self, counter: Counter) -> int:
        return (self._stored.get(counter) or self._read(counter)).settled + self.settled_changes.get(counter, 0)

    def held(self, counter: Counter) -> int:
        return (self._stored.get(counter) or self._read(counter)).held + self.held_changes.get(counter, 0)

    def hold(self, counter: Counter, amount: int) -> None:
        """A negative amount releases."""
        self.held_changes[counter] += amount

    def settle(self, counter: Counter, amount: int, source_id: int = 0) -> None:
        """A rolling counter keeps each amount, with the id of the row that it came from."""
        self.settled_changes[counter] += amount
        if counter.is_rolling:
            self._rolling.add_settlement(counter, amount, source_id)

    def flush(self, lock: Lock) -> None:
        in_totals: dict[Counter, Amounts] = {}
        in_rolling: dict[Counter, Amounts] = {}
        settled, held = self.settled_changes, self.held_changes
        for counter in settled | held:
            (in_rolling if counter.is_rolling else in_totals)[counter] = Amounts(settled[counter], held[counter])
        for outdated in (settled, held, self._stored):
            outdated.clear()
        if in_rolling:
            self._rolling.write(lock, in_rolling)
        if self.available:
            totals.write(lock, in_totals)
