"""Copies one moment of the database into a file. It only reads, so it holds up no decision."""

import sys
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from django.conf import settings
from django.db import connection

from apps.core import clock
from apps.core.database import snapshot
from apps.core.errors import Conflict, Refusal
from apps.core.migrating import Key, applied_migrations, new_executor, only_migrator
from apps.installation.backups import archive, secret_key
from apps.installation.backups.databases import present_database
from apps.installation.backups.tables import Table, hold_data, tables_after


def back_up(path: Path) -> archive.Manifest:
    """Of the database as it is: a backup taken before an upgrade must not be what upgrades it."""
    with only_migrator():
        migrations, tables = _schema()
        if not hold_data(tables):  # most likely a scheduled job that lacks the server's settings
            raise Conflict(
                f"There is nothing to back up: the database {connection.settings_dict['NAME']} has no workspace and "
                "no person. Check RUNCAP_DATA_DIR and RUNCAP_DATABASE_URL."
            )
        return _write(path, migrations, tables)


def back_up_before_upgrade() -> None:
    """The caller is the only migrator."""
    migrations, tables = _schema()
    if not hold_data(tables):
        return
    path = settings.DATA_DIR / f"before-upgrade-{clock.now():%Y%m%dT%H%M%SZ}.zip"
    print(f"Backing up to {path} before upgrading the database...", file=sys.stderr, flush=True)
    try:
        _write(path, migrations, tables)
    except Refusal as refusal:
        raise Conflict(f"{refusal} The database was not upgraded.") from None


def _schema() -> tuple[list[Key], list[Table]]:
    executor = new_executor()
    migrations = sorted(applied_migrations(executor))
    return migrations, tables_after(migrations, executor)


def _write(path: Path, migrations: list[Key], tables: Sequence[Table]) -> archive.Manifest:
    database = present_database()
    with archive.writing(path) as writer, snapshot():
        database.allow_long_transaction()
        manifest = archive.Manifest(
            format=archive.FORMAT,
            release=version("runcap"),
            made_at=clock.now(),
            migrations=migrations,
            tables={},
            secret_key=secret_key.generated(),
            secret_key_check=secret_key.check_value(),
        )
        for table in tables:
            with closing(database.read(table)) as rows:  # a COPY that is left open would block the rollback
                count = writer.add_rows(table.name, rows)
            last_id = database.last_id(table) if table.counted_column else None
            manifest.tables[table.name] = archive.TableEntry(list(table.kinds), count, last_id)
        writer.add_manifest(manifest)
    return manifest
