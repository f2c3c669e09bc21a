"""Fills an empty installation from a backup. Wherever it fails or is killed, the installation is empty or whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from django.db import DataError, IntegrityError, ProgrammingError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from apps.core import migrating
from apps.core.errors import Conflict, Invalid
from apps.installation.backups import archive, ids, secret_key
from apps.installation.backups.databases import present_database
from apps.installation.backups.tables import Table, hold_data, tables_after


def restore(path: Path) -> tuple[archive.Manifest, str | None]:
    """Also returns what the operator should know about the secret key, if anything."""
    with archive.reading(path) as reader, migrating.only_migrator():
        manifest = reader.manifest
        executor = migrating.new_executor()
        migrating.refuse_newer("backup", manifest.migrations, executor)
        tables = tables_after(manifest.migrations, executor)
        _check_columns(manifest, tables, path)
        _migrate_to(set(manifest.migrations), executor)
        with _while_empty(tables):
            _load(reader, tables)
            migrating.record_id_floor(ids.floor_after(manifest), executor)
            warning = secret_key.adopt(manifest)
        present_database().settle(tables)
        migrating.bring_up_to_date()
    return manifest, warning


def _check_columns(manifest: archive.Manifest, tables: Sequence[Table], path: Path) -> None:
    expected = {table.name: sorted(table.kinds) for table in tables}
    found = {name: sorted(entry.columns) for name, entry in manifest.tables.items()}
    if not tables:
        raise Invalid(f"{path} is damaged: it names no migrations. Nothing was changed.")
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise Invalid(f"{path} is damaged: the table {name} does not match its migrations. Nothing was changed.")


def _migrate_to(migrations: set[migrating.Key], executor: MigrationExecutor) -> None:
    """Gives an empty installation the tables that the backup's had."""
    applied = migrating.applied_migrations(executor)
    present = tables_after(applied, executor)
    with _while_empty(present):
        if applied - migrations:  # starting afresh works even where a migration cannot be reversed
            present_database().drop(present)
            executor.recorder.flush()
        migrating.mark_unfinished(executor)
    migrating.apply_missing(migrations)


@contextmanager
def _while_empty(tables: Sequence[Table]) -> Iterator[None]:
    """A transaction in which nobody else can store anything, and foreign keys may dangle until they are checked."""
    _require_empty(tables)  # before the lock too, which would hold up an installation that is in use
    database = present_database()
    with connection.constraint_checks_disabled(), transaction.atomic():
        database.allow_long_transaction()
        if tables:
            database.lock(tables)
        _require_empty(tables)
        yield


def _require_empty(tables: Sequence[Table]) -> None:
    if hold_data(tables):
        raise Conflict(
            "This installation already has workspaces or people, and a restore overwrites nothing. "
            "Point RUNCAP_DATA_DIR at a new folder, or RUNCAP_DATABASE_URL at a new database."
        )


def _load(reader: archive.Reader, tables: Sequence[Table]) -> None:
    database = present_database()
    # Content types, permissions and built-in models go too: the backup's rows refer to its own, by their ids.
    database.clear(tables)
    # An index is far quicker to build at the end than to keep up row by row.
    indexes = [index for table in tables for index in database.indexes(table)]
    with connection.cursor() as cursor:
        for name, _ in indexes:
            cursor.execute(f"DROP INDEX {connection.ops.quote_name(name)}")
        for table in tables:
            entry = reader.manifest.tables[table.name]
            with _refusing(f"a row of {table.name}"):
                database.write(table, entry.columns, reader.rows(table.name))
                if entry.last_id:
                    database.set_last_id(table, entry.last_id)
        with _refusing("its rows"):
            connection.check_constraints()
            for _, statement in indexes:
                cursor.execute(statement)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, IntegrityError, ProgrammingError, OverflowError, msgspec.DecodeError) as error:
        cause = str(error).partition("\n")[0]  # the other lines quote the row, which may hold secrets
        raise Invalid(f"Nothing was restored, because this database cannot take {what}: {cause}") from None
