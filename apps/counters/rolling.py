"""Stores rolling counters. Reading one costs two index look-ups, whatever its history.

A group's row holds the sum of all that was ever settled in it, and each settlement holds that sum as it was before.
So a window holds the group's sum, less the sum before the first settlement in the window.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

import msgspec
from django.db import connection
from django.db.models import F
from django.db.models.functions import Greatest, Least

from apps.core.clock import Step
from apps.core.tables import Table
from apps.counters.counter import Amounts, Counter
from apps.counters.models import RollingTotal, Settlement
from apps.workspaces.locks import Lock

ROLLING_TOTALS = Table(RollingTotal)
_SETTLEMENTS = Table(Settlement)
_SUMS_BEFORE_WINDOWS = f"""
    SELECT wanted.column1,
           (SELECT entry.settled_before FROM {Settlement._meta.db_table} AS entry
            WHERE entry.total_id = wanted.column1 AND entry.at > wanted.column2
            ORDER BY entry.at, entry.id LIMIT 1)
    FROM (VALUES {{}}) AS wanted
"""
_MOST_AT_ONCE = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def moment_at(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def digest_of(group: str) -> str:
    return hashlib.sha256(group.encode()).hexdigest()[:32]


def _opens_after(counter: Counter, now: datetime) -> int:
    assert isinstance(counter.window, timedelta)
    return microseconds(now - counter.window)


class RollingTotals:
    def __init__(self, now: datetime) -> None:
        self._now = now
        self._rows: dict[Counter, RollingTotal | None] = {}  # None until something is held or settled in it
        self._settlements: dict[Counter, list[tuple[int, int]]] = defaultdict(list)

    def _load(self, counters: Collection[Counter]) -> None:
        missing = {(int(each.measure), digest_of(each.group)): each for each in counters if each not in self._rows}
        self._rows.update(dict.fromkeys(missing.values()))
        for row in ROLLING_TOTALS.find(("counter_id", "group_key"), missing):
            self._rows[missing[row.counter_id, row.group_key]] = row

    def read(self, counters: Collection[Counter]) -> dict[Counter, Amounts]:
        self._load(counters)
        rows = {counter: row for counter in counters if (row := self._rows[counter])}
        starts = ((row, _opens_after(counter, self._now)) for counter, row in rows.items())
        windows = [(row.pk, start) for row, start in starts if row.last_settled_at > start]
        before = {}
        for first in range(0, len(windows), _MOST_AT_ONCE):
            some = windows[first : first + _MOST_AT_ONCE]
            with connection.cursor() as cursor:
                sql = _SUMS_BEFORE_WINDOWS.format(", ".join(["(%s, %s)"] * len(some)))
                cursor.execute(sql, [value for window in some for value in window])
                before.update(cursor.fetchall())
        return dict.fromkeys(counters, Amounts()) | {
            counter: Amounts(int(row.ever_settled) - int(before.get(row.pk, row.ever_settled)), int(row.held))
            for counter, row in rows.items()
        }

    def add_settlement(self, counter: Counter, amount: int, source_id: int) -> None:
        self._settlements[counter].append((amount, source_id))

    def write(self, lock: Lock, changes: Mapping[Counter, Amounts]) -> None:
        self._load(changes)
        rows, settlements = [], []
        for counter, change in changes.items():
            row = self._rows[counter] = self._rows[counter] or ROLLING_TOTALS.new(
                id=lock.next_id(),
                workspace_id=lock.workspace_id,
                counter_id=int(counter.measure),
                group_key=digest_of(counter.group),
                group_json=counter.group,
            )
            row.held, row.changed_at = str(int(row.held) + change.held), lock.now
            rows.append(row)
            for amount, source_id in self._settlements.pop(counter, ()):
                # The sums must rise with time, even if this machine's clock is behind another's.
                row.last_settled_at = max(row.last_settled_at, microseconds(lock.now))
                settlements.append(
                    _SETTLEMENTS.new(
                        id=lock.next_id(),
                        workspace_id=lock.workspace_id,
                        total_id=row.pk,
                        source_id=source_id,
                        at=row.last_settled_at,
                        amount=amount,
                        settled_before=row.ever_settled,
                    )
                )
                row.ever_settled = str(int(row.ever_settled) + amount)
        ROLLING_TOTALS.save(rows)
        _SETTLEMENTS.insert(settlements)


def follow_the_clock(counter_id: int, window: timedelta, step: Step, now: datetime) -> None:
    """Moves all its settlements with the clock, so that they keep their ages and their order."""
    since = (step.undoes or step).after - window  # earlier ones are in no window
    if step.is_back and step.undoes:
        since = step.undoes.before  # earlier ones were dated by the right clock
    first, last, shift = microseconds(since), microseconds(now), step.shift // timedelta(microseconds=1)

    def moved(field: str) -> Least:
        return Least(Greatest(F(field) + shift, first), max(first, last))

    groups = RollingTotal.objects.filter(counter_id=counter_id)
    recent = groups.filter(last_settled_at__gt=first)
    Settlement.objects.filter(total__in=recent, at__gt=first).update(at=moved("at"))
    recent.update(last_settled_at=moved("last_settled_at"))
    groups.filter(changed_at__gt=now).update(changed_at=now)


def holding(counter: Counter) -> list[Counter]:
    """Those of its groups in which something is held."""
    rows = RollingTotal.objects.filter(counter_id=counter.measure).exclude(held="0")
    return [msgspec.structs.replace(counter, group=group) for group in rows.values_list("group_json", flat=True)]


def wrongly_settled(counter: Counter, now: datetime) -> Iterator[tuple[RollingTotal, int, int]]:
    """Each of its groups that shows a wrong sum now, or will as its window moves on; that sum; and the right one."""
    rows = Settlement.objects.filter(total__counter_id=counter.measure, at__gt=_opens_after(counter, now))
    columns = ("total", "at", "amount", "settled_before", "total__ever_settled", "total__last_settled_at")
    in_order = rows.order_by("total", "-at", "-id").values_list(*columns).iterator()
    for total_id, newest_first in groupby(in_order, itemgetter(0)):
        counted, wrong = 0, None
        for _, at, amount, before, ever, last_at in newest_first:
            counted += amount
            # What is shown while this is the oldest settlement in the window.
            shown = int(ever) - int(before) if last_at >= at else 0
            if shown != counted:
                wrong = shown, counted
        if wrong:
            yield RollingTotal.objects.get(pk=total_id), *wrong


def reset(counter: Counter, now: datetime) -> None:
    """Releases all that its groups hold, and adds up again the settlements of those whose sums are wrong."""
    RollingTotal.objects.filter(counter_id=counter.measure).exclude(held="0").update(held="0")
    for row, *_ in list(wrongly_settled(counter, now)):
        settlements, total = list(Settlement.objects.filter(total=row).order_by("at", "id")), 0
        for settlement in settlements:
            settlement.settled_before = str(total)
            total += settlement.amount
        Settlement.objects.bulk_update(settlements, ["settled_before"], batch_size=500)
        RollingTotal.objects.filter(pk=row.pk).update(ever_settled=str(total), last_settled_at=settlements[-1].at)
