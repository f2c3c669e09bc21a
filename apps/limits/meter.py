"""The one number: enforcement, pages, the API and messages all learn where a limit stands from here."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from apps.core.errors import UsageUnavailable
from apps.limits.configuration import Configuration, configuration_at
from apps.limits.matrix import Kind, Period
from apps.limits.refusals import with_refusals
from apps.limits.rules import Cap, Standing
from apps.limits.totals import Totals, reserved_keys, running_key, used_key
from apps.workspaces.locks import Lock, peek


class Meter:
    def __init__(self, lock: Lock) -> None:
        self.configuration: Configuration = configuration_at(lock)
        self.now = lock.now
        self.totals = Totals(lock.workspace_id, available=not lock.totals_stale)
        self._sources: dict[Cap, tuple[str | None, str | None, datetime | None]] = {}
        self._counted: dict[tuple[Cap, datetime], tuple[str, datetime]] = {}

    def _source(self, cap: Cap) -> tuple[str | None, str | None, datetime | None]:
        """The keys of what is used and reserved, and when the first resets."""
        if cap not in self._sources:
            if cap.kind == Kind.PARALLEL:
                self._sources[cap] = running_key(cap.subject), None, None
            elif cap.period == Period.RUN:
                self._sources[cap] = None, None, None
            else:
                window = self.configuration.calendar.window(cap.period, self.now)
                reserved = reserved_keys(cap.subject).get(cap.kind)
                self._sources[cap] = used_key(cap, window), reserved, window.end
        return self._sources[cap]

    def keys_of(self, caps: Iterable[Cap]) -> list[str]:
        return [key for cap in caps for key in self._source(cap)[:2] if key]

    def load(self, keys: Iterable[str]) -> None:
        self.totals.load(keys)

    def load_caps(self, caps: Iterable[Cap]) -> None:
        self.load(self.keys_of(caps))

    def standing(self, cap: Cap) -> Standing:
        """`load_caps` for many limits first, or each costs a query."""
        used, reserved, resets_at = self._sources.get(cap) or self._source(cap)
        if used is None:
            return Standing(cap)
        if not self.totals.available:
            return Standing(cap, resets_at=resets_at, unavailable=True)
        return Standing(cap, self.totals[used], self.totals[reserved] if reserved else 0, resets_at)

    def count(self, cap: Cap, change: int, *, at: datetime, position: int) -> None:
        """Adds to the window that holds `at`, if the limit is old enough to count what came at `position`."""
        if cap.has_window and position > cap.counts_after:
            if (cap, at) not in self._counted:
                window = self.configuration.calendar.window(cap.period, at)
                self._counted[cap, at] = used_key(cap, window), window.end
            key, ends_at = self._counted[cap, at]
            self.totals.add(key, change, ends_at)

    def rises(self) -> dict[Cap, int]:
        """How much more each limit that is on has used in its current window, since the totals were flushed."""
        counted = (cap for cap, _ in self._counted if cap.enabled)
        added = ((cap, self.totals.added.get(self._source(cap)[0] or "", 0)) for cap in counted)
        return {cap: change for cap, change in added if change > 0}


class Reading(Meter):
    """A meter for those who only look. Totals that cannot be read show as unavailable, never as zero."""

    def __init__(self, workspace_id: int) -> None:
        self.lock = peek(workspace_id)
        super().__init__(self.lock)

    def load(self, keys: Iterable[str]) -> None:
        try:
            self.totals.load(keys)
        except UsageUnavailable:
            self.totals.available = False

    def standings(self, caps: Sequence[Cap]) -> list[Standing]:
        self.load_caps(caps)
        return with_refusals([self.standing(cap) for cap in caps])
