"""The tables of a database, which may be older than the code."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Field, Model

from apps.core.migrating import Key, models_after

# All that anyone stores belongs to a workspace or a person. The rest, an installation makes by itself.
_OWNERS = ("workspaces.Workspace", settings.AUTH_USER_MODEL)


class Table(NamedTuple):
    name: str
    kinds: dict[str, str]  # each column's kind of field, as Django names it
    counted_column: str | None  # the one that the database numbers
    holds_owners: bool

    @classmethod
    def of(cls, model: type[Model]) -> "Table":
        meta = model._meta
        kinds = {str(field.column): _kind(field) for field in meta.local_concrete_fields}
        return cls(meta.db_table, kinds, meta.auto_field.column if meta.auto_field else None, meta.label in _OWNERS)

    @property
    def quoted(self) -> str:
        return connection.ops.quote_name(self.name)


def _kind(field: "Field[object, object]") -> str:
    while field.is_relation:
        field = field.target_field  # type: ignore[attr-defined]
    return field.get_internal_type()


def tables_after(migrations: Iterable[Key], executor: MigrationExecutor) -> list[Table]:
    """Found from the models as these migrations leave them, so that no app has to announce its tables."""
    return sorted(map(Table.of, models_after(migrations, executor)), key=lambda table: table.name)


def hold_data(tables: Iterable[Table]) -> bool:
    with connection.cursor() as cursor:
        for table in tables:
            if table.holds_owners:
                cursor.execute(f"SELECT 1 FROM {table.quoted} LIMIT 1")
                if cursor.fetchone():
                    return True
    return False
