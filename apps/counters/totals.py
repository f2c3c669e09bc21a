"""Stores each calendar counter, and each counter with no window, as one running total."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from django.db import DatabaseError

from apps.core.database import as_outage
from apps.core.errors import UsageUnavailable
from apps.core.tables import Table
from apps.counters.counter import Amounts, Counter, Window
from apps.counters.models import Total
from apps.workspaces.locks import Lock

logger = logging.getLogger(__name__)

_TOTALS = Table(Total)
_ADDING = f'ON CONFLICT ("key") DO UPDATE SET "value" = {Total._meta.db_table}."value" + excluded."value"'
_NOTHING = Amounts()


@contextmanager
def touching_totals() -> Iterator[None]:
    """Marks the one kind of failure that may let a run go unchecked. Overload and outages are not it."""
    try:
        yield
    except DatabaseError as error:
        if as_outage(error):
            raise
        logger.error("The running totals cannot be used: %s", error)
        raise UsageUnavailable from error


@lru_cache(maxsize=4096)
def key_of(counter: Counter) -> str:
    if isinstance(counter.window, Window):
        return f"{counter.measure}:{counter.group}:{counter.window.label}"
    return f"{counter.measure}:{counter.group}"


def read(counters: Collection[Counter], into: dict[Counter, Amounts]) -> None:
    """Inside `one_round_trip`, the amounts arrive at its end."""
    by_key = {key_of(counter): counter for counter in counters}

    def keep(found: Iterable[Total]) -> None:
        for counter in counters:
            into.setdefault(counter, _NOTHING)
        for total in found:
            counter = by_key[total.key]
            into[counter] = Amounts(total.value, 0) if counter.window else Amounts(0, total.value)

    if by_key:
        with touching_totals():
            _TOTALS.load(("key",), [(key,) for key in by_key], keep)


def write(lock: Lock, changes: Mapping[Counter, Amounts]) -> None:
    """Needs no read: the database does the addition."""
    rows = []
    for counter, change in changes.items():
        value, ends_at = (
            (change.settled, counter.window.end) if isinstance(counter.window, Window) else (change.held, None)
        )
        if value:
            rows.append(_TOTALS.new(key=key_of(counter), workspace_id=lock.workspace_id, value=value, ends_at=ends_at))
    if rows:
        with touching_totals():
            _TOTALS.insert(rows, _ADDING)


def holding(workspace_id: int) -> list[Counter]:
    keys = Total.objects.filter(workspace_id=workspace_id, ends_at=None).values_list("key", flat=True)
    return [Counter(measure, group) for measure, _, group in (key.partition(":") for key in keys)]


def clear(workspace_id: int, *, only_windows: bool = False) -> None:
    rows = Total.objects.filter(workspace_id=workspace_id)
    with touching_totals():
        (rows.exclude(ends_at=None) if only_windows else rows).delete()
