"""The one number: enforcement, pages, the API and messages all learn where a limit stands from here."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from apps.core.errors import UsageUnavailable
from apps.counters.counter import Counter
from apps.counters.counters import Counters
from apps.limits.configuration import Configuration, configuration_at
from apps.limits.counters import reserved_counters, running_counter, used_counter
from apps.limits.matrix import Kind, Period
from apps.limits.refusals import with_refusals
from apps.limits.rules import Cap, Standing
from apps.workspaces.locks import LockState, peek


class Meter:
    def __init__(self, lock: LockState, counters: Counters | None = None) -> None:
        self.configuration: Configuration = configuration_at(lock)
        self.now = lock.now
        self.counters = counters or Counters(lock)
        self._sources: dict[Cap, tuple[Counter | None, Counter | None, datetime | None]] = {}
        self._counted: dict[tuple[Cap, datetime], Counter] = {}

    def _source(self, cap: Cap) -> tuple[Counter | None, Counter | None, datetime | None]:
        """The counters of what is settled and what is held, and when the first resets."""
        if cap not in self._sources:
            if cap.kind == Kind.PARALLEL:
                self._sources[cap] = None, running_counter(cap.subject), None
            elif cap.period == Period.RUN:
                self._sources[cap] = None, None, None
            else:
                window = self.configuration.calendar.window(cap.period, self.now)
                self._sources[cap] = used_counter(cap, window), reserved_counters(cap.subject).get(cap.kind), window.end
        return self._sources[cap]

    def counters_of(self, caps: Iterable[Cap]) -> list[Counter]:
        return [counter for cap in caps for counter in self._source(cap)[:2] if counter]

    def load(self, counters: Iterable[Counter]) -> None:
        self.counters.load(counters)

    def load_caps(self, caps: Iterable[Cap]) -> None:
        self.load(self.counters_of(caps))

    def standing(self, cap: Cap) -> Standing:
        """`load_caps` for many limits first, or each costs a query."""
        settled_in, held_in, resets_at = self._sources.get(cap) or self._source(cap)
        if settled_in is None and held_in is None:
            return Standing(cap)
        if not self.counters.available:
            return Standing(cap, resets_at=resets_at, unavailable=True)
        held = 0 if held_in is None else self.counters.held(held_in)
        if settled_in is None:  # a parallel limit is used up by the slots that are held
            return Standing(cap, held, 0)
        return Standing(cap, self.counters.settled(settled_in), held, resets_at)

    def count(self, cap: Cap, change: int, *, at: datetime, position: int) -> None:
        """Adds to the window that holds `at`, if the limit is old enough to count what came at `position`."""
        if cap.has_window and position > cap.counts_after:
            if (cap, at) not in self._counted:
                self._counted[cap, at] = used_counter(cap, self.configuration.calendar.window(cap.period, at))
            self.counters.settle(self._counted[cap, at], change)

    def rises(self) -> dict[Cap, int]:
        """How much more each limit that is on has used in its current window, since the counters were flushed."""
        changes = self.counters.settled_changes
        current = {cap: self._source(cap)[0] for cap, _ in self._counted if cap.enabled}
        return {cap: changes[counter] for cap, counter in current.items() if counter and changes.get(counter, 0) > 0}


class Reading(Meter):
    """A meter for those who only look. Totals that cannot be read show as unavailable, never as zero."""

    def __init__(self, workspace_id: int) -> None:
        self.lock = peek(workspace_id)
        super().__init__(self.lock)

    def load(self, counters: Iterable[Counter]) -> None:
        try:
            self.counters.load(counters)
        except UsageUnavailable:
            self.counters.available = False

    def standings(self, caps: Sequence[Cap]) -> list[Standing]:
        self.load_caps(caps)
        return with_refusals([self.standing(cap) for cap in caps])
