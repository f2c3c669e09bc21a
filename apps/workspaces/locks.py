"""The one lock.

Every change to a workspace's usage, queue or configuration happens inside `locked`. There is no second
lock to order it against, and on PostgreSQL workspaces never wait for each other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from apps.core import clock
from apps.core.database import LONGEST_SILENCE
from apps.core.errors import UsageUnavailable
from apps.core.statements import CombinedStatementsFailed, Statement, one_by_one, send
from apps.workspaces import signals
from apps.workspaces.models import WorkspaceLock

T = TypeVar("T")

# So that it seldom causes a write of its own.
_LATEST_TIME_PRECISION = clock.TOLERANCE.total_seconds()
_COLUMNS = ("config_version", "last_id", "release_due", "totals_stale", "latest_time")
_READ = f"SELECT {', '.join(_COLUMNS)} FROM {WorkspaceLock._meta.db_table} WHERE workspace_id = %s"
_WRITE = f"UPDATE {WorkspaceLock._meta.db_table} SET {' = %s, '.join(_COLUMNS)} = %s WHERE workspace_id = %s"
# SQLite has no row locks: its transactions begin IMMEDIATE, which excludes every other writer.
# The idle timeout takes the lock away from a process that has frozen. Both are set for the transaction
# alone, which works through any pooler.
LOCKING_READ = {
    "sqlite": _READ,
    "postgresql": "SET LOCAL lock_timeout = %s; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{LONGEST_SILENCE}'; {_READ} FOR UPDATE",
}


def first_id(workspace_id: int) -> int:
    """Each workspace numbers its runs and ledger entries from its own range of 2**40 ids."""
    return workspace_id << 40


@dataclass(slots=True)
class Lock:
    workspace_id: int
    now: datetime
    # Changes with each edit, and so tells every process that its cached configuration is old.
    config_version: int
    last_id: int
    # An edit may have made room that waiting runs have not been offered yet.
    release_due: bool
    # The running totals missed a write, and must be rebuilt from the ledger before they are believed.
    totals_stale: bool
    # About the latest that any holder's clock has shown, in seconds since 1970. The sweep finds a wrong one by it.
    latest_time: int
    _written: tuple[int, int, bool, bool, int] = field(init=False)

    def __post_init__(self) -> None:
        self._written = self.values()
        if (seconds := int(self.now.timestamp())) >= self.latest_time + _LATEST_TIME_PRECISION:
            self.latest_time = seconds

    def next_id(self) -> int:
        """Ids give the order of events in a workspace, which timestamps cannot."""
        self.last_id += 1
        return self.last_id

    def flush(self) -> None:
        """`locked` does this at its end. Done with other writes, it shares their round trip."""
        if self.values() != self._written:
            self._written = self.values()
            send(Statement(_WRITE, [*self._written, self.workspace_id]))

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        values, written = self.values(), self._written
        try:
            with transaction.atomic():
                yield
        except BaseException:
            self.config_version, self.last_id, self.release_due, self.totals_stale, self.latest_time = values
            self._written = written
            raise

    def values(self) -> tuple[int, int, bool, bool, int]:
        return self.config_version, self.last_id, self.release_due, self.totals_stale, self.latest_time


class LockValues(NamedTuple):
    """What a reader sees of a `Lock`. Nothing can be written through it."""

    workspace_id: int
    now: datetime
    config_version: int
    last_id: int
    release_due: bool
    totals_stale: bool
    latest_time: int


LockState = Lock | LockValues

_held: ContextVar[Lock | None] = ContextVar("held_lock", default=None)
# By workspace, the version of its configuration that this process last prepared for.
_prepared_versions: dict[int, int] = {}
_lock_timeout = ContextVar("lock_timeout", default=f"{settings.LOCK_WAIT_SECONDS}s")


@contextmanager
def waiting_at_most(seconds: float) -> Iterator[None]:
    """For a job that has other workspaces to see to. On SQLite they all share one lock, so there it changes nothing."""
    token = _lock_timeout.set(f"{seconds}s")
    try:
        yield
    finally:
        _lock_timeout.reset(token)


def _read(workspace_id: int, *, locking: bool) -> LockValues:
    database = connections[DEFAULT_DB_ALIAS]
    timeout = (_lock_timeout.get(),) if locking and database.vendor == "postgresql" else ()
    with database.cursor() as cursor:
        cursor.execute(LOCKING_READ[database.vendor] if locking else _READ, (*timeout, workspace_id))
        while database.vendor == "postgresql" and cursor.nextset():
            pass
        values = cursor.fetchone()
    # The clock is read after any wait, so that time never runs backwards between holders.
    return LockValues(workspace_id, clock.now(), *values)


def peek(workspace_id: int) -> LockValues:
    """The lock's values for a reader, who does not take it."""
    if (held := _held.get()) and held.workspace_id == workspace_id:
        return LockValues(workspace_id, held.now, *held.values())
    return _read(workspace_id, locking=False)


def held_lock(workspace_id: int) -> Lock:
    """For code that runs inside `locked` or `editing`, and was not handed the lock."""
    if (held := _held.get()) and held.workspace_id == workspace_id:
        return held
    raise RuntimeError("The workspace is not locked.")


@contextmanager
def locked(workspace_id: int) -> Iterator[Lock]:
    """A transaction that holds the workspace's lock. Nested inside one, a savepoint."""
    if held := _held.get():
        if held.workspace_id != workspace_id:
            raise RuntimeError("A transaction may lock only one workspace.")
        with held.savepoint():
            yield held
        return

    with transaction.atomic():
        lock = Lock(*_read(workspace_id, locking=True))
        token = _held.set(lock)
        try:
            yield lock
        finally:
            _held.reset(token)
        lock.flush()


def transact(workspace_id: int, work: Callable[[Lock], T]) -> T:
    """Does `work` under the lock. If the running totals fail it, does it again knowing that they are stale."""
    may_prepare = not connections[DEFAULT_DB_ALIAS].in_atomic_block
    try:
        with suppress(CombinedStatementsFailed):
            with locked(workspace_id) as lock:
                is_prepared = _prepared_versions.get(workspace_id) == lock.config_version and not lock.totals_stale
                if is_prepared or not may_prepare:
                    return work(lock)
            _prepare(workspace_id)
            with locked(workspace_id) as lock:
                return work(lock)
        with one_by_one(), locked(workspace_id) as lock:
            return work(lock)
    except UsageUnavailable:
        with one_by_one(), locked(workspace_id) as lock:
            lock.totals_stale = True
            return work(lock)


def _prepare(workspace_id: int) -> None:
    """Compiling a configuration and summing a ledger take long, so the lock is let go meanwhile."""
    lock = peek(workspace_id)
    signals.preparing.send_robust(sender=None, lock=lock)  # what fails is done again by any work that needs it
    _prepared_versions[workspace_id] = lock.config_version
