"""Migrating, one process at a time.

Every command starts here, so finding that there is nothing to do takes no lock and imports no migration.
"""

import fcntl
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.core.management import call_command, load_command_class
from django.db import connection, transaction
from django.db.models import Model
from django.dispatch import Signal

from apps.core.errors import Conflict

if TYPE_CHECKING:
    from django.db.migrations.executor import MigrationExecutor

Key = tuple[str, str]  # a migration's app and name

# Sent once for each upgrade of a database that has tables, before the first change. A receiver that raises stops it.
about_to_upgrade = Signal()
# Sent once the tables are up to date, and again by the next command if a crash cuts its receivers short.
upgraded = Signal()

_ADVISORY_LOCK = int.from_bytes(b"runcap")
# Recorded like a migration while the work lasts, so that the next command finishes what a crash cut short.
# That includes the permissions and built-in models, which are made after the last migration.
_UNFINISHED = ("runcap", "unfinished")
# The name of this record is `id_floor`. No other table is sure to exist while an old backup is loaded.
_ID_FLOOR = "runcap_id_floor"
_RECORDED = f"SELECT app, name FROM django_migrations WHERE app <> '{_ID_FLOOR}'"


def migrate() -> None:
    if _recorded() != _shipped():
        with only_migrator():
            bring_up_to_date()


def has_tables() -> bool:
    """Creates nothing, although connecting to SQLite would."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    return bool(_recorded())


def bring_up_to_date() -> None:
    """The caller is the only migrator."""
    executor = new_executor()
    applied = executor.loader.applied_migrations
    if _UNFINISHED not in applied:
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return
        if applied:
            about_to_upgrade.send(None)
        mark_unfinished(executor)
    if not applied_migrations(executor):
        _create_tables(executor.loader.graph.nodes, executor)
    command: Any = load_command_class("django.core", "migrate")
    with _each_with_its_record() as command.migration_progress_callback:
        call_command(command, verbosity=0, interactive=False, skip_checks=True)
    upgraded.send(None)
    executor.recorder.record_unapplied(*_UNFINISHED)


def apply_missing(migrations: Collection[Key]) -> None:
    """Applies these migrations and no later ones. The caller is the only migrator."""
    executor = new_executor()
    if not applied_migrations(executor):
        _create_tables(migrations, executor)
        return
    everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
    plan = [(each, backwards) for each, backwards in everything if (each.app_label, each.name) in migrations]
    with _each_with_its_record() as executor.progress_callback:
        executor.migrate([], plan)


def models_after(migrations: Iterable[Key], executor: "MigrationExecutor") -> list[type[Model]]:
    """The models that have a table once these migrations are applied, with those behind many-to-many fields."""
    graph = executor.loader.graph
    if not (nodes := sorted(key for key in migrations if key in graph.nodes)):
        return []
    models = graph.make_state(nodes, real_apps=set()).apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.managed and not model._meta.proxy]


def _create_tables(migrations: Collection[Key], executor: "MigrationExecutor") -> None:
    """Gives an empty database the outcome of these migrations, in a tenth of the time that applying them takes.

    No RunPython or RunSQL is run, so those may only convert existing rows. A test compares the two ways.
    """
    with connection.constraint_checks_disabled(), transaction.atomic():
        with connection.schema_editor() as editor:
            for model in models_after(migrations, executor):
                if not model._meta.auto_created:  # Django creates those together with their field's model
                    editor.create_model(model)
        call_command("createcachetable")
        for migration in sorted(migrations):
            executor.recorder.record_applied(*migration)


@contextmanager
def _each_with_its_record() -> Iterator[Callable[..., None]]:
    """A progress callback that commits a migration together with the record of it.

    Django records most of them after their commit, and a crash in between would leave one that can never be applied.
    """
    with ExitStack() as under_way:

        def on_progress(action: str, migration: Any = None, fake: bool = False) -> None:
            if action == "apply_start" and migration.atomic:
                under_way.enter_context(connection.constraint_checks_disabled())  # SQLite cannot do it any later
                under_way.enter_context(transaction.atomic())
            elif action == "apply_success":
                under_way.close()

        yield on_progress


def mark_unfinished(executor: "MigrationExecutor") -> None:
    if _UNFINISHED not in executor.recorder.applied_migrations():
        executor.recorder.record_applied(*_UNFINISHED)


def id_floor() -> int:
    """In a restored installation, ids up to this may have been given out by the one that it replaces. Otherwise 0."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT name FROM django_migrations WHERE app = %s", [_ID_FLOOR])
        return max((int(name) for (name,) in cursor.fetchall()), default=0)


def record_id_floor(floor: int, executor: "MigrationExecutor") -> None:
    executor.recorder.record_applied(_ID_FLOOR, str(floor))


def new_executor() -> "MigrationExecutor":
    """Refuses a database from a newer release."""
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    refuse_newer("database", applied_migrations(executor), executor)
    return executor


def applied_migrations(executor: "MigrationExecutor") -> set[Key]:
    return {key for key in executor.loader.applied_migrations if key != _UNFINISHED and key[0] != _ID_FLOOR}


def refuse_newer(what: str, migrations: Iterable[Key], executor: "MigrationExecutor") -> None:
    on_disk = executor.loader.disk_migrations
    known = {*on_disk, *(replaced for migration in on_disk.values() for replaced in migration.replaces)}
    if unknown := sorted(set(migrations) - known):
        raise Conflict(
            f"This {what} is from a newer release of Runcap: this release does not know its migration "
            f"{'.'.join(unknown[0])}. Nothing was changed. Upgrade Runcap to use it."
        )


def _shipped() -> set[Key]:
    folders = ((app.label, Path(app.path, "migrations")) for app in apps.get_app_configs())
    return {
        (label, name.removesuffix(".py"))
        for label, folder in folders
        if folder.is_dir()
        for name in os.listdir(folder)  # noqa: PTH208 - making Paths would take most of the time
        if name.endswith(".py") and not name.startswith("_")
    }


def _recorded() -> set[Key]:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            exists = cursor.execute("SELECT 1 FROM sqlite_master WHERE name = 'django_migrations'").fetchone()
            return set(cursor.execute(_RECORDED).fetchall() if exists else ())
    with _own_connection() as database:
        (exists,) = database.execute("SELECT to_regclass('django_migrations')").fetchone()
        return set(database.execute(_RECORDED) if exists else ())


@contextmanager
def only_migrator() -> Iterator[None]:
    """No other process changes the schema meanwhile. Requests are not held up."""
    if connection.vendor == "sqlite":
        descriptor = os.open(f"{connection.settings_dict['NAME']}-migrating", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    else:
        with _own_connection() as holder:  # its transaction holds the lock
            holder.execute("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            holder.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
            yield


@contextmanager
def _own_connection() -> Iterator[Any]:
    """To PostgreSQL, outside the pool, which would not say why it could not connect."""
    import psycopg

    with connection.wrap_database_errors, psycopg.connect(**connection.get_connection_params()) as database:
        yield database
