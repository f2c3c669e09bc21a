"""A psycopg connection that does not wait for ever on a frozen server.

No timeout of PostgreSQL's or of TCP's helps there: the server runs none, and its kernel still acknowledges. Nor can
statements have a deadline, since a backup's may take an hour. So when an answer is late, this asks whether the server
still takes new connections.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Self

import psycopg
from psycopg.errors import ConnectionTimeout, QueryCanceled

from apps.core import clock

LATE_SECONDS = 2
_PING_SECONDS = 5
_FINDING_HOLDS_SECONDS = 1


class Stalled(QueryCanceled):
    def __str__(self) -> str:
        return "the server takes connections, but runs no statement"


class Server:
    """What this process has lately seen of one database server."""

    def __init__(self) -> None:
        self.answered_at = -math.inf
        # It took connections, and yet left a trivial statement unanswered. PgBouncer does so with none to lend.
        self.stalled_at = -math.inf
        self._failure: psycopg.OperationalError | None = None
        self._tried_at = -math.inf
        self._probing = threading.Lock()

    def note_attempt(self, began: float, failure: psycopg.OperationalError | None) -> None:
        # A server that has answered someone meanwhile is only slow.
        is_slow = isinstance(failure, ConnectionTimeout) and self.answered_at > began
        self._failure, self._tried_at = None if is_slow else failure, monotonic()

    @property
    def was_frozen(self) -> bool:
        return isinstance(self._failure, ConnectionTimeout) and self.answered_at < self._tried_at

    def connection_failure(self, connect: Callable[[], "Connection"]) -> psycopg.OperationalError | None:
        """Why no new connection can be made, if so. Those who ask together share one attempt."""
        with self._probing:
            if monotonic() - self._tried_at > _FINDING_HOLDS_SECONDS:
                with suppress(psycopg.OperationalError):
                    connect().close()
            return self._failure

    def require_not_frozen(self, connect: Callable[[], "Connection"]) -> None:
        self.connection_failure(connect)
        if self.was_frozen:
            raise ConnectionTimeout("the server has stopped answering, and a new connection timed out")


_servers: dict[tuple[Any, ...], Server] = defaultdict(Server)


def server_at(parameters: dict[str, Any]) -> Server:
    return _servers[tuple(map(parameters.get, ("host", "port", "dbname", "user")))]


class Connection(psycopg.Connection[Any]):
    _server: Server
    _connect_again: Callable[[], "Connection"]
    _opened_at: float
    _is_lent = False  # until then it runs only trivial statements

    @classmethod
    def connect(cls, conninfo: str = "", **parameters: Any) -> Self:
        server, began = server_at(parameters), monotonic()
        try:
            connection = super().connect(conninfo, **parameters)
        except psycopg.OperationalError as error:
            server.note_attempt(began, error)
            raise
        server.note_attempt(began, None)
        connection._server, connection._opened_at = server, monotonic()
        connection._connect_again = partial(cls.connect, conninfo, **parameters)
        return connection

    @property
    def is_read_only(self) -> bool:
        """The server reports both settings unasked."""
        status = self.pgconn.parameter_status
        return b"on" in (status(b"default_transaction_read_only"), status(b"in_hot_standby"))

    @property
    def age(self) -> float:
        return monotonic() - self._opened_at

    def ping(self) -> None:
        """Comes before each loan from the pool."""
        self._is_lent = False
        clock.follow(lambda: self.execute("SELECT date_part('epoch', clock_timestamp())").fetchall()[0][0])
        self._is_lent = True

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg sends what the socket is ready for, or 0 after each tenth of a second in which nothing came."""
        began = quiet_since = monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    quiet_since = self._server.answered_at = monotonic()
                elif monotonic() - quiet_since > LATE_SECONDS:
                    self._give_up_if_hopeless(began)
                    quiet_since = monotonic()
                awaited = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _give_up_if_hopeless(self, began: float) -> None:
        try:
            self._server.require_not_frozen(self._connect_again)
            if not self._is_lent:
                self._server.stalled_at = monotonic()
                if monotonic() - began > _PING_SECONDS:
                    raise Stalled
        except psycopg.OperationalError:
            self.pgconn.finish()
            raise
