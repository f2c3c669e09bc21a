"""Streams whole tables out of and into each database.

A value travels as Django stores it in SQLite, which PostgreSQL also reads. So only the reading of PostgreSQL converts.
"""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

from django.db import connection

from apps.installation.backups.tables import Table

Rows = Iterable[Sequence[Any]]

_NUMBER, _TEXT = ("{}::bigint", "int8"), ("{}::text", "text")
# For each kind of field: the SQL that gives its value from PostgreSQL, and that value's type.
FROM_POSTGRESQL = {
    **dict.fromkeys(("AutoField", "BigAutoField", "SmallAutoField"), _NUMBER),
    **dict.fromkeys(("IntegerField", "BigIntegerField", "SmallIntegerField"), _NUMBER),
    **dict.fromkeys(("PositiveIntegerField", "PositiveBigIntegerField", "PositiveSmallIntegerField"), _NUMBER),
    **dict.fromkeys(("CharField", "SlugField", "TextField", "JSONField"), _TEXT),
    "BooleanField": ("{}::integer", "int4"),
    "FloatField": ("{}", "float8"),
    "DateField": ("to_char({}, 'YYYY-MM-DD')", "text"),
    # SQLite compares times as text, and Django writes no fraction for a whole second.
    "DateTimeField": ("replace(to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US'), '.000000', '')", "text"),
    "UUIDField": ("replace({}::text, '-', '')", "text"),
    "GenericIPAddressField": ("host({})", "text"),
}


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(connection.ops.quote_name, names))


def _execute(sql: str, *parameters: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return list(cursor.fetchall()) if cursor.description else []


class Sqlite:
    def allow_long_transaction(self) -> None:
        """It has no timeouts."""

    def lock(self, tables: Sequence[Table]) -> None:
        """The transaction already excludes every other writer."""

    def read(self, table: Table) -> Generator[Sequence[Any], None, None]:
        # With a + before it a column has no declared type, and so is not parsed into a time or a boolean.
        columns = ", ".join(f"+{connection.ops.quote_name(column)}" for column in table.kinds)
        with connection.wrap_database_errors:
            yield from connection.connection.execute(f"SELECT {columns} FROM {table.quoted}")

    def write(self, table: Table, columns: Sequence[str], rows: Rows) -> None:
        insert = f"INSERT INTO {table.quoted} ({_quoted(columns)}) VALUES ({', '.join('?' * len(columns))})"
        with connection.wrap_database_errors:
            connection.connection.executemany(insert, rows)

    def last_id(self, table: Table) -> int | None:
        return next((seq for (seq,) in _execute("SELECT seq FROM sqlite_sequence WHERE name = %s", table.name)), None)

    def set_last_id(self, table: Table, last_id: int) -> None:
        _execute("DELETE FROM sqlite_sequence WHERE name = %s", table.name)
        _execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", table.name, last_id)

    def indexes(self, table: Table) -> list[tuple[str, str]]:
        """The name and the SQL of each that can be dropped."""
        made_by_sql = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = %s AND sql IS NOT NULL"
        return _execute(made_by_sql, table.name)

    def clear(self, tables: Sequence[Table]) -> None:
        for table in tables:
            _execute(f"DELETE FROM {table.quoted}")

    def drop(self, tables: Sequence[Table]) -> None:
        for table in tables:
            _execute(f"DROP TABLE {table.quoted}")

    def settle(self, tables: Sequence[Table]) -> None:
        """After a load, which has left the log as large as the database."""
        _execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Postgresql:
    def allow_long_transaction(self) -> None:
        _execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")

    def lock(self, tables: Sequence[Table]) -> None:
        _execute(f"LOCK TABLE {_quoted(table.name for table in tables)}")

    def read(self, table: Table) -> Generator[Sequence[Any], None, None]:
        forms = {column: FROM_POSTGRESQL[kind] for column, kind in table.kinds.items()}
        values = ", ".join(sql.format(connection.ops.quote_name(column)) for column, (sql, _) in forms.items())
        statement = f"COPY (SELECT {values} FROM {table.quoted}) TO STDOUT (FORMAT BINARY)"
        with connection.wrap_database_errors, connection.connection.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([type_name for _, type_name in forms.values()])
            yield from copy.rows()

    def write(self, table: Table, columns: Sequence[str], rows: Rows) -> None:
        _execute("SET LOCAL TIME ZONE 'UTC'")
        # FREEZE spares the first reader of each row from writing it again.
        statement = f"COPY {table.quoted} ({_quoted(columns)}) FROM STDIN (FREEZE)"
        with connection.wrap_database_errors, connection.connection.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)

    def last_id(self, table: Table) -> int | None:
        """A row may have been given its id by the code. SQLite counts that too."""
        highest = f"(SELECT max({_quoted([str(table.counted_column)])}) FROM {table.quoted})"
        sql = f"SELECT greatest(pg_sequence_last_value(pg_get_serial_sequence(%s, %s)), {highest})"
        ((last_id,),) = _execute(sql, table.quoted, table.counted_column)
        return int(last_id) if last_id else None

    def set_last_id(self, table: Table, last_id: int) -> None:
        _execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", table.quoted, table.counted_column, last_id)

    def indexes(self, table: Table) -> list[tuple[str, str]]:
        sql = """
            SELECT relname, pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
            WHERE indrelid = %s::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
        """
        return _execute(sql, table.quoted)

    def clear(self, tables: Sequence[Table]) -> None:
        # Once a sequence has been restarted, setting it is undone by a rollback too.
        _execute(f"TRUNCATE {_quoted(table.name for table in tables)} RESTART IDENTITY")

    def drop(self, tables: Sequence[Table]) -> None:
        _execute(f"DROP TABLE {_quoted(table.name for table in tables)}")

    def settle(self, tables: Sequence[Table]) -> None:
        """After a load, or the first queries would be planned for empty tables."""
        _execute(f"ANALYZE {_quoted(table.name for table in tables)}")


def present_database() -> Sqlite | Postgresql:
    return Sqlite() if connection.vendor == "sqlite" else Postgresql()
