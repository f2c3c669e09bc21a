"""The one place that says where a counter's group stands. It costs two index look-ups, whatever the history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec
from django.db import connection

from apps.core.tables import Table, overwriting
from apps.policies.models import Settlement, Tally
from apps.policies.published import Published
from apps.policies.rules import Share, TallyKey
from apps.workspaces.locks import Lock

TALLIES = Table(Tally)
SETTLEMENTS = Table(Settlement)

_UPDATE_TALLY = overwriting("held", "ever_settled", "last_settled_at", "changed_at")
_SUMS_BEFORE_WINDOWS = """
    SELECT (SELECT entry.settled_before FROM policies_settlement AS entry
            WHERE entry.tally_id = wanted.column1 AND entry.at > wanted.column2
            ORDER BY entry.at, entry.id LIMIT 1),
           wanted.column1
    FROM (VALUES {}) AS wanted
"""
_MOST_AT_ONCE = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment_at(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


@dataclass(slots=True)
class _Group:
    row: Tally | None = None  # until something is held or settled in it
    settled: int = 0
    held: int = 0


class Tallies:
    def __init__(self, lock: Lock, published: Published) -> None:
        self._lock = lock
        self._counters = published.counters
        self._now = microseconds(lock.now)
        self._groups: dict[TallyKey, _Group] = {}
        self._changed: dict[int, Tally] = {}
        self._settlements: list[Settlement] = []

    def load(self, shares: Iterable[Share]) -> None:
        if missing := {share.key for share in shares if share.counter_id in self._counters} - self._groups.keys():
            self._groups.update((key, _Group()) for key in missing)
            rows = TALLIES.find(["counter_id", "group_key"], missing)
            for start in range(0, len(rows), _MOST_AT_ONCE):
                self._keep(rows[start : start + _MOST_AT_ONCE])

    def _keep(self, rows: Sequence[Tally]) -> None:
        windows = []
        for row in rows:
            opens_after = self._now - self._counters[row.counter_id].definition.window_seconds * 1_000_000
            if row.last_settled_at > opens_after:
                windows += [row.pk, opens_after]
        before = {}
        if windows:
            with connection.cursor() as cursor:
                cursor.execute(_SUMS_BEFORE_WINDOWS.format(", ".join(["(%s, %s)"] * (len(windows) // 2))), windows)
                before = {tally_id: digits for digits, tally_id in cursor.fetchall()}
        for row in rows:
            settled = int(row.ever_settled) - int(before[row.pk]) if row.pk in before else 0
            self._groups[row.counter_id, row.group_key] = _Group(row, settled, int(row.held))

    def _group(self, share: Share) -> _Group:
        key = share.key
        if key not in self._groups:
            self.load([share])
        return self._groups[key]

    def standing(self, share: Share) -> tuple[int, int]:
        """What is settled and what is held."""
        group = self._group(share)
        return group.settled, group.held

    def hold(self, share: Share) -> None:
        share.held = True
        self._change_held(share, share.amount)

    def release(self, share: Share) -> None:
        if share.held:
            share.held = False
            self._change_held(share, -share.amount)

    def _change_held(self, share: Share, change: int) -> None:
        if self.counts(share):
            group = self._group(share)
            group.held += change
            self._row_to_change(share, group).held = str(group.held)

    def settle(self, share: Share, decision_id: int) -> None:
        if not self.counts(share):
            return
        group = self._group(share)
        row = self._row_to_change(share, group)
        # The sums must rise with time, even if this machine's clock is behind another's.
        row.last_settled_at = max(row.last_settled_at, self._now)
        self._settlements.append(
            SETTLEMENTS.new(
                id=self._lock.next_id(),
                workspace_id=row.workspace_id,
                tally_id=row.pk,
                decision_id=decision_id,
                at=row.last_settled_at,
                amount=share.amount,
                settled_before=row.ever_settled,
            )
        )
        row.ever_settled = str(int(row.ever_settled) + share.amount)
        group.settled += share.amount

    def counts(self, share: Share) -> bool:
        """Not if its counter has since been restarted or removed."""
        return share.amount > 0 and share.counter_id in self._counters

    def _row_to_change(self, share: Share, group: _Group) -> Tally:
        if group.row is None:
            group.row = TALLIES.new(
                id=self._lock.next_id(),
                workspace_id=self._lock.workspace_id,
                counter_id=share.counter_id,
                group_key=share.key[1],
                group_json=msgspec.json.encode(share.group).decode(),
            )
        group.row.changed_at = self._lock.now
        self._changed[group.row.pk] = group.row
        return group.row

    def flush(self) -> None:
        TALLIES.insert(self._changed.values(), _UPDATE_TALLY)
        SETTLEMENTS.insert(self._settlements)
        self._changed.clear()
        self._settlements.clear()
