"""Running totals as one transaction sees them: what was stored, plus what it has added."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache, partial

from django.db import DatabaseError

from apps.core.database import as_outage
from apps.core.errors import UsageUnavailable
from apps.core.tables import Table
from apps.limits.models import Total
from apps.limits.rules import Cap, Spend, Subject
from apps.limits.windows import Window

logger = logging.getLogger(__name__)

_table = Table(Total)
_ADDING = f'ON CONFLICT ("key") DO UPDATE SET "value" = {Total._meta.db_table}."value" + excluded."value"'


def used_key(cap: Cap, window: Window) -> str:
    return f"used:{cap.id}:{window.label}"


@lru_cache(maxsize=4096)
def reserved_keys(subject: Subject) -> dict[str, str]:
    """For each spending kind. They have no window: an open reservation counts against whichever limits stand now."""
    return {kind: f"reserved-{kind}:{subject.scope}:{subject.id}" for kind in Spend._fields}


@lru_cache(maxsize=4096)
def running_key(subject: Subject) -> str:
    return f"running:{subject.scope}:{subject.id}"


@lru_cache(maxsize=4096)
def waiting_key(subject: Subject) -> str:
    return f"waiting:{subject.scope}:{subject.id}"


@lru_cache(maxsize=4096)
def waiting_bytes_key(subject: Subject) -> str:
    return f"waiting-bytes:{subject.scope}:{subject.id}"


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


class Totals:
    def __init__(self, workspace_id: int, *, available: bool = True) -> None:
        self.available = available
        self.added: dict[str, int] = defaultdict(int)
        self._workspace_id = workspace_id
        self._stored: dict[str, int] = {}
        self._ends: dict[str, datetime] = {}

    def load(self, keys: Iterable[str]) -> None:
        """Reads, in one query, those that have not been read yet."""
        missing = {key for key in keys if key not in self._stored}
        if missing and self.available:
            with touching_totals():
                _table.load(["key"], [(key,) for key in missing], partial(self._keep, missing))

    def _keep(self, asked: Iterable[str], found: Iterable[Total]) -> None:
        for key in asked:
            self._stored.setdefault(key, 0)
        for total in found:
            self._stored[total.key] = total.value

    def __getitem__(self, key: str) -> int:
        if key not in self._stored:
            if not self.available:
                raise UsageUnavailable
            self.load([key])
        return self._stored[key] + self.added.get(key, 0)

    def add(self, key: str, change: int, ends_at: datetime | None = None) -> None:
        """Needs no read: the database does the addition."""
        self.added[key] += change
        if ends_at:
            self._ends[key] = ends_at

    def flush(self) -> None:
        changes = {key: change for key, change in self.added.items() if change}
        self.added.clear()
        if changes and self.available:
            rows = [
                _table.new(key=key, workspace_id=self._workspace_id, value=change, ends_at=self._ends.get(key))
                for key, change in changes.items()
            ]
            with touching_totals():
                _table.insert(rows, _ADDING)
            for key in changes.keys() & self._stored.keys():
                self._stored[key] += changes[key]
