"""Gathers all that one transaction changes under a workspace's lock, and writes it together at the end."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self, TypeVar

from django.db.models import Model

from apps.core.statements import one_round_trip
from apps.core.tables import Table
from apps.counters.counters import Counters
from apps.events.outbox import Outbox
from apps.workspaces.locks import Lock, transact

M = TypeVar("M", bound=Model)
T = TypeVar("T")

# On SQLite every workspace waits for the lock. A transaction that has used this much processor time on commands, or
# has this much of callers' documents to write, takes no more commands.
SECONDS_FOR_COMMANDS = 0.025
MOST_DOCUMENT_BYTES = 4 * 2**20


class UnitOfWork:
    def __init__(self, lock: Lock) -> None:
        self.lock = lock
        self.counters = Counters(lock)
        self.outbox = Outbox(lock)
        self.contexts: list[Context] = []
        self._unsaved: dict[Table[Any], dict[int, Any]] = defaultdict(dict)
        self.document_bytes = 0
        # It has done as much as it may of what must come before any command, and there is more.
        self.is_catching_up = False
        self._deadline: float | None = None

    @property
    def is_full(self) -> bool:
        is_late = self._deadline is not None and time.thread_time() > self._deadline
        return is_late or self.is_catching_up or self.document_bytes >= MOST_DOCUMENT_BYTES

    def take_command(self) -> bool:
        """False if the command is to be left for the next transaction."""
        if self.is_full:
            return False
        self._deadline = self._deadline or time.thread_time() + SECONDS_FOR_COMMANDS
        return True

    def save(self, table: Table[M], row: M) -> None:
        """For a row that is new or changed. It is written as it then is, with the table's others."""
        self._unsaved[table][id(row)] = row

    def flush_rows(self) -> None:
        """Before a query that has to see them."""
        if self._unsaved:
            with one_round_trip():
                for table, rows in self._unsaved.items():
                    table.save(rows.values())
            self._unsaved.clear()

    def flush(self) -> None:
        for context in self.contexts:
            context.before_flush()
        with one_round_trip():
            self.flush_rows()
            for context in self.contexts:
                context.flush()
            self.counters.flush(self.lock)
            self.outbox.flush()
            self.lock.flush()
        self.contexts.clear()  # they refer back to this, and would otherwise be left to the garbage collector


class Context:
    """What one app's code is given to work with: a unit of work, to which a subclass adds its own rows and settings."""

    def __init__(self, work: UnitOfWork) -> None:
        self.work, self.lock, self.now = work, work.lock, work.lock.now
        self.counters, self.outbox = work.counters, work.outbox
        work.contexts.append(self)

    def before_flush(self) -> None:
        """May still read, and add to the unit of work."""

    def flush(self) -> None:
        """Sends any statements of its own."""

    @classmethod
    def transact(cls, workspace_id: int, function: Callable[[Self], T]) -> T:
        """For changes that are not a runner's commands."""

        def call_and_flush(lock: Lock) -> T:
            work = UnitOfWork(lock)
            result = function(cls(work))
            work.flush()
            return result

        return transact(workspace_id, call_and_flush)
