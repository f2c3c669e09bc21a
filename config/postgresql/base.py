"""Django's PostgreSQL backend, back at work as soon as a restarted database is.

A pooled connection that has died must not look like an outage, in which clients go ahead unchecked. The pool's own
check sleeps longer after each dead one that it meets, and a restart leaves it with nothing else.
"""

from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection = super().get_new_connection(conn_params)
        if pool := self.pool:
            try:
                pool.check_connection(connection)
            except psycopg.OperationalError:
                pool.putconn(connection)
                pool.check()
                return super().get_new_connection(conn_params)
        return connection
