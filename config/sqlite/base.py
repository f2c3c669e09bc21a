"""Django's SQLite backend, with writers queueing fairly across processes.

SQLite's own busy handler sleeps and retries, so a steady writer starves the rest for seconds.
Each transaction therefore waits in the kernel for a file lock before it begins.
"""

import fcntl
import os
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base

from apps.core.errors import Busy


def _take_turn(path: str, timeout: float) -> int:
    """Returns a descriptor that holds the lock until it is closed."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        _wait_for_turn(descriptor, timeout)
    return descriptor


def _wait_for_turn(descriptor: int, timeout: float) -> None:
    # flock has no timeout, so another thread does the waiting.
    turn: Future[None] = Future()

    def wait() -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        turn.set_result(None)

    threading.Thread(target=wait, daemon=True).start()
    try:
        turn.result(timeout)
    except TimeoutError:
        turn.add_done_callback(lambda _: os.close(descriptor))
        raise Busy from None


class DatabaseWrapper(base.DatabaseWrapper):
    _turn: int | None = None

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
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
