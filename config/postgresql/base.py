"""Django's PostgreSQL backend, quick to say why it has no connection, and back at work as soon as the database is.

Clients go ahead unchecked in an outage, so neither a dead connection in the pool nor a lack of connections may look
like one. The pool's own check sleeps longer after each dead one, and a restart leaves it with nothing else.
"""

from contextlib import suppress
from copy import copy
from functools import partial
from time import monotonic
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg.errors import ConnectionTimeout, TooManyConnections
from psycopg_pool import PoolTimeout

from config.postgresql.connection import Connection, Stalled, server_at

# libpq gives no code for a refused connection, only the words of PostgreSQL or PgBouncer.
_NO_CONNECTION_LEFT = ("too many clients", "connection slots", "too many connections", "no more connections allowed")
# A session that began as read-only stays so, even once the database is writable again.
_READ_ONLY_SESSION_SECONDS = 1
_FAILURE_HOLDS_SECONDS = 1


class DatabaseWrapper(base.DatabaseWrapper):
    _last_failure: tuple[float, psycopg.OperationalError] | None = None

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if not self.pool:
            return super().get_new_connection(conn_params)
        # Django asks again while it handles the failure, and a request must not wait several times over.
        if self._last_failure and monotonic() - self._last_failure[0] < _FAILURE_HOLDS_SECONDS:
            raise copy(self._last_failure[1])
        try:
            return self._working_connection(conn_params)
        except psycopg.OperationalError as error:
            self._last_failure = monotonic(), error
            raise

    def close_if_unusable_or_obsolete(self) -> None:
        """Django calls this when a request or a job ends."""
        self._last_failure = None
        super().close_if_unusable_or_obsolete()

    def _working_connection(self, conn_params: dict[str, Any]) -> Connection:
        if (server := server_at(conn_params)).was_frozen:
            server.require_not_frozen(partial(Connection.connect, **conn_params))
        for may_try_again in (True, False):
            connection = self._from_pool(conn_params)
            try:
                connection.ping()
                if not (may_try_again and connection.is_read_only and connection.age > _READ_ONLY_SESSION_SECONDS):
                    break
                self._replace_all(connection)
            except psycopg.OperationalError as error:
                self._replace_all(connection)
                if not may_try_again or isinstance(error, ConnectionTimeout | Stalled):
                    raise
        return connection

    def _replace_all(self, faulty: Connection) -> None:
        """What is wrong with one is likely to be wrong with the others."""
        self.pool.drain()
        self.pool.putconn(faulty)

    def _from_pool(self, conn_params: dict[str, Any]) -> Connection:
        server, began = server_at(conn_params), monotonic()
        with suppress(PoolTimeout):
            return super().get_new_connection(conn_params)  # type: ignore[no-any-return]
        failure = server.connection_failure(partial(Connection.connect, **conn_params))
        if failure is None:
            if server.stalled_at > max(began, server.answered_at):
                raise Stalled
            raise TooManyConnections("every connection in the pool is in use")
        # The words may be in another language, but a server that has just answered on another connection is up.
        is_answering = server.answered_at > max(began, monotonic() - 1)
        if is_answering or any(words in str(failure) for words in _NO_CONNECTION_LEFT):
            raise TooManyConnections(str(failure))
        raise psycopg.OperationalError(str(failure))
