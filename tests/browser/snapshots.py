"""Copies of the SQLite test database. Restoring one is far quicker than flushing the tables or filling them again."""

import sqlite3

from django.db import connection


class Snapshot:
    def __init__(self):
        connection.ensure_connection()
        self._copy = sqlite3.connect(":memory:")
        connection.connection.backup(self._copy)

    def restore(self):
        connection.ensure_connection()
        self._copy.backup(connection.connection)


def stored():
    """Every row, except in the tables that a request may write even when it changes nothing."""
    bookkeeping = {"django_session", "accounts_attempts", "workspaces_workspacelock"}
    tables = set(connection.introspection.table_names()) - bookkeeping
    with connection.cursor() as cursor:
        return {table: cursor.execute(f'SELECT * FROM "{table}"').fetchall() for table in tables}
