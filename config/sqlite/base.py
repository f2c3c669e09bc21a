"""Django's SQLite backend, with writers queueing fairly across processes.

SQLite's own busy handler sleeps and retries, so a steady writer starves the rest for seconds.
Each transaction therefore waits in the kernel for a file lock, the write lock, before it begins. The kernel
would let a process that gives that lock up take it straight back, so whoever is next holds a second one, a turnstile.

Requests share a few connections. With one for each thread, every cache would be cold and memory would grow.
"""

import fcntl
import os
import sqlite3
import threading
from collections import defaultdict, deque
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from django.db.backends.sqlite3 import base

from apps.core.errors import Busy

# For a None or bool parameter, sqlite3 would search in vain for an adapter, which takes longer than the insert.
sqlite3.register_adapter(type(None), lambda _: None)
sqlite3.register_adapter(bool, int)

# The pool: idle connections by database file, with the most recently used last.
_spare_connections: dict[str, deque[sqlite3.Connection]] = defaultdict(lambda: deque(maxlen=4))


def _acquire_write_lock(path: str, timeout: float) -> int:
    """Returns a descriptor that holds the lock until it is closed."""
    descriptor = _open_lock_file(path)
    try:
        _pass_turnstile(path, descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _wait_for_write_lock(path, descriptor, timeout)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _open_lock_file(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


def _pass_turnstile(path: str, descriptor: int, operation: int) -> None:
    turnstile = _open_lock_file(f"{path}-turnstile")
    try:
        fcntl.flock(turnstile, operation)
        fcntl.flock(descriptor, operation)
    finally:
        os.close(turnstile)


def _wait_for_write_lock(path: str, descriptor: int, timeout: float) -> None:
    acquired: Future[None] = Future()
    _waiting_thread(os.getpid(), path).put((descriptor, acquired))
    try:
        acquired.result(timeout)
    except OSError:  # which a timeout is
        acquired.add_done_callback(lambda _: os.close(descriptor))
        raise Busy from None


@cache
def _waiting_thread(process_id: int, path: str) -> "SimpleQueue[tuple[int, Future[None]]]":
    """flock has no timeout, so a thread does the waiting. Each process has its own, since none outlives a fork."""
    waiting: SimpleQueue[tuple[int, Future[None]]] = SimpleQueue()

    def wait_for_each() -> None:
        while True:
            descriptor, acquired = waiting.get()
            try:
                _pass_turnstile(path, descriptor, fcntl.LOCK_EX)
            except OSError as error:
                acquired.set_exception(error)
            else:
                acquired.set_result(None)

    threading.Thread(target=wait_for_each, daemon=True).start()
    return waiting


class Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: list[str] | None = None) -> str:
        return (
            _with_question_marks(query)
            if param_names is None
            else super().convert_query(query, param_names=param_names)
        )


@lru_cache(maxsize=128)
def _with_question_marks(query: str) -> str:
    return base.FORMAT_QMARK_REGEX.sub("?", query).replace("%%", "%")


class DatabaseWrapper(base.DatabaseWrapper):
    # SQLite uses a primary key as the rowid only if it is declared as "integer". Any other costs a second index.
    data_types = {**base.DatabaseWrapper.data_types, "BigIntegerField": "integer"}
    # Without Django's JSON_VALID check, which makes SQLite write a statement journal for each insert of many rows.
    data_type_check_constraints = {
        kind: check for kind, check in base.DatabaseWrapper.data_type_check_constraints.items() if kind != "JSONField"
    }
    _write_lock: int | None = None
    _is_between_requests = False

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=Cursor)

    def close_if_unusable_or_obsolete(self) -> None:
        """Django calls this when a request or a job ends."""
        super().close_if_unusable_or_obsolete()
        if self.connection and not self.in_atomic_block and not self.connection.in_transaction:
            _spare_connections[self.settings_dict["NAME"]].append(self.connection)
            self.connection, self._is_between_requests = None, True

    def connect(self) -> None:
        """Between requests nothing but the connection itself is missing, so Django's set-up is not needed again."""
        if self._is_between_requests:
            self._is_between_requests = False
            with suppress(IndexError):
                self.connection = _spare_connections[self.settings_dict["NAME"]].pop()
                return
        super().connect()

    def close_pool(self) -> None:
        _spare_connections.pop(self.settings_dict["NAME"], None)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        with suppress(IndexError):
            return _spare_connections[self.settings_dict["NAME"]].pop()
        path = Path(self.settings_dict["NAME"])
        # SQLite gives its journal files the mode of this one. Never reopen a file that exists:
        # closing any descriptor of it drops the locks that this process's connections hold.
        if not path.exists():
            path.touch(mode=0o600)
        return super().get_new_connection(conn_params)

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        """`atomic` begins a transaction by turning autocommit off."""
        if not autocommit and self._write_lock is None:
            self.ensure_connection()
            timeout = self.settings_dict["OPTIONS"]["timeout"]
            self._write_lock = _acquire_write_lock(f"{self.settings_dict['NAME']}-write-lock", timeout)
        try:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        except BaseException:
            self._release_write_lock()
            raise

    def commit(self) -> None:
        super().commit()
        self._release_write_lock()  # after a failed commit, the rollback releases it

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._release_write_lock()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._release_write_lock()

    def _release_write_lock(self) -> None:
        if self._write_lock is not None:
            os.close(self._write_lock)
            self._write_lock = None
