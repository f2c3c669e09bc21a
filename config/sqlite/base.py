"""Django's SQLite backend, with writers queueing fairly across processes.

SQLite's own busy handler sleeps and retries, so a steady writer starves the rest for seconds.
Each transaction therefore waits in the kernel for a file lock before it begins.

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

# Without adapters of their own, Python looks in vain for one each time, which takes longer than the insert.
sqlite3.register_adapter(type(None), lambda _: None)
sqlite3.register_adapter(bool, int)

# By file, with the most recently used last.
_spare_connections: dict[str, deque[sqlite3.Connection]] = defaultdict(lambda: deque(maxlen=4))


def _take_turn(path: str, timeout: float) -> int:
    """Returns a descriptor that holds the lock until it is closed."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _wait_for_turn(path, descriptor, timeout)
    return descriptor


def _wait_for_turn(path: str, descriptor: int, timeout: float) -> None:
    turn: Future[None] = Future()
    _waiter(os.getpid(), path).put((descriptor, turn))
    try:
        turn.result(timeout)
    except TimeoutError:
        turn.add_done_callback(lambda _: os.close(descriptor))
        raise Busy from None


@cache
def _waiter(process_id: int, path: str) -> "SimpleQueue[tuple[int, Future[None]]]":
    """flock has no timeout, so a thread does the waiting. Each process has its own, since none outlives a fork."""
    turns: SimpleQueue[tuple[int, Future[None]]] = SimpleQueue()

    def wait_for_each() -> None:
        while True:
            descriptor, turn = turns.get()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            turn.set_result(None)

    threading.Thread(target=wait_for_each, daemon=True).start()
    return turns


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
    # Only a key declared as exactly this is the row's own id. Any other costs a second index.
    data_types = {**base.DatabaseWrapper.data_types, "BigIntegerField": "integer"}
    # Only encoders write JSON. A check that calls a function makes each insert of many rows keep a journal on disk.
    data_type_check_constraints = {
        kind: check for kind, check in base.DatabaseWrapper.data_type_check_constraints.items() if kind != "JSONField"
    }
    _turn: int | None = None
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

    def _start_transaction_under_autocommit(self) -> None:
        self._turn = _take_turn(f"{self.settings_dict['NAME']}-turn", self.settings_dict["OPTIONS"]["timeout"])
        try:
            super()._start_transaction_under_autocommit()  # type: ignore[misc]
        except BaseException:
            self._end_turn()
            raise

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._end_turn()  # after a failed commit, the rollback ends the turn

    def _rollback(self) -> None:
        try:
            super()._rollback()  # type: ignore[misc]
        finally:
            self._end_turn()

    def _close(self) -> None:
        try:
            super()._close()  # type: ignore[misc]
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        if self._turn is not None:
            os.close(self._turn)
            self._turn = None
