"""Migrating, one process at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_ADVISORY_LOCK = int.from_bytes(b"runcap")


def migrate() -> None:
    with _only_migrator():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


@contextmanager
def _only_migrator() -> Iterator[None]:
    if connection.vendor == "sqlite":
        descriptor = os.open(f"{connection.settings_dict['NAME']}-migrating", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    else:
        # A connection of its own, outside the pool: it reports why it failed, and its transaction holds the lock.
        with connection.wrap_database_errors:
            holder = psycopg.connect(**connection.get_connection_params())
        with holder:
            holder.execute("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
            holder.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
            yield
