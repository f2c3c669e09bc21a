"""What differs between SQLite and PostgreSQL when things fail, and consistent reads."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.db import Error, InterfaceError, connection

from apps.core.errors import Busy, DiskFull, ReadOnly, Unavailable

_SQLITE_BUSY = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
_SQLITE_DOWN = {sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR}
# SQLITE_IOERR_SHMSIZE: there is no room for the write-ahead log's index, which even reading needs.
_SQLITE_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE}
# Lock timeout, statement timeout, deadlock, serialization failure, too many connections.
_POSTGRESQL_BUSY = {"55P03", "57014", "40P01", "40001", "53300"}
# Connection, resources, shutdown, I/O, an idle transaction ended by the server.
_POSTGRESQL_DOWN = ("08", "53", "57", "58", "25P03")
# PostgreSQL ends a transaction that holds a lock and says nothing for this long, as when its machine is paused.
LONGEST_SILENCE = "60s"


def as_outage(error: Exception) -> Busy | Unavailable | None:
    """Tells overload from a database that is out of reach, and both from any other fault."""
    if not isinstance(error, Error):
        return None
    cause = error.__cause__
    if isinstance(cause, sqlite3.Error):
        if (code := getattr(cause, "sqlite_errorcode", 0)) in _SQLITE_FULL:
            return DiskFull()
        primary_code = code & 0xFF
        if primary_code in _SQLITE_BUSY:
            return Busy()
        if primary_code == sqlite3.SQLITE_READONLY:
            return ReadOnly()
        return Unavailable() if primary_code in _SQLITE_DOWN else None
    if isinstance(cause, psycopg.errors.DiskFull):
        return DiskFull()
    if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
        return ReadOnly()
    if isinstance(cause, psycopg.Error) and cause.sqlstate:
        if cause.sqlstate in _POSTGRESQL_BUSY:
            return Busy()
        return Unavailable() if cause.sqlstate.startswith(_POSTGRESQL_DOWN) else None
    if isinstance(cause, psycopg.OperationalError) or isinstance(error, InterfaceError):
        return Unavailable()
    return None


def is_writable() -> bool:
    """Writes nothing, and so waits for no lock."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT 1 FROM sqlite_master LIMIT 1")
            return os.access(connection.settings_dict["NAME"], os.W_OK)
        cursor.execute("SHOW transaction_read_only")
        return bool(cursor.fetchone() == ("off",))


def end_transaction_if_silent() -> None:
    """Call it before locking a row that other machines need."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = %s", [LONGEST_SILENCE])


@contextmanager
def snapshot() -> Iterator[None]:
    """Reads inside see one moment of the database, and hold up no writer."""
    if connection.in_atomic_block:
        yield
        return
    sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED" if sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def release_connection() -> None:
    """Lets another request use this thread's pooled connection while it waits for something else."""
    if not connection.in_atomic_block:
        connection.close_if_unusable_or_obsolete()
