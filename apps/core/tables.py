"""Reads and writes many rows of a model in one plain statement.

The engine runs while its workspace is locked, and the ORM would spend most of that time compiling
queries. The models still define the tables; this only moves their rows.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

M = TypeVar("M", bound=models.Model)
Converters = list[tuple[int, Callable[[Any], Any]]]

_MOST_PARAMETERS = 30_000  # SQLite takes 32,766


def _json_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=16)  # the rows of one transaction have few distinct times
def _sqlite_time(value: datetime) -> str:
    return str(value.astimezone(UTC)).removesuffix("+00:00")  # as Django stores it


def _in_utc(value: datetime) -> datetime:
    return value.replace(tzinfo=UTC)


def _convert(row: Sequence[Any], converters: Converters) -> list[Any]:
    values = list(row)
    for index, converter in converters:
        if values[index] is not None:
            values[index] = converter(values[index])
    return values


def _quoted(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


class Table(Generic[M]):
    def __init__(self, model: type[M]) -> None:
        self._model = model
        self._name = model._meta.db_table
        fields = [field for field in model._meta.fields if field.concrete]
        self._columns = [field.attname for field in fields]
        self._defaults = {field.attname: field.get_default() for field in fields}
        self._values = itemgetter(*self._columns)
        times = [i for i, field in enumerate(fields) if isinstance(field, models.DateTimeField)]
        documents = [i for i, field in enumerate(fields) if isinstance(field, models.JSONField)]
        self._to_sqlite: Converters = [(i, _sqlite_time) for i in times] + [(i, _json_text) for i in documents]
        self._from_database: Converters = [(i, _in_utc) for i in times]
        self._from_database += [(i, msgspec.json.decode) for i in documents]
        self._select = "SELECT " + ", ".join(f'row_."{column}"' for column in self._columns)
        self._insert = f"INSERT INTO {self._name} ({_quoted(self._columns)})"

    def new(self, **values: Any) -> M:
        """Like `Model(**values)`, without the signals and per-field checks."""
        row = self._model.__new__(self._model)
        row.__dict__ = {**self._defaults, **values, "_state": ModelState()}
        return row

    def find(self, columns: Sequence[str], keys: Collection[tuple[Any, ...]]) -> list[M]:
        """The rows whose `columns` equal one of `keys`, each found through an index."""
        matches = " AND ".join(f'row_."{name}" = wanted.column{n}' for n, name in enumerate(columns, 1))
        one_key = f"({', '.join(['%s'] * len(columns))})"
        parameters = [value for key in keys for value in key]
        step = _MOST_PARAMETERS // len(columns) * len(columns)
        found = []
        for start in range(0, len(parameters), step):
            chunk = parameters[start : start + step]
            wanted = ", ".join([one_key] * (len(chunk) // len(columns)))
            # CROSS JOIN keeps SQLite from scanning the table instead.
            source = f"(VALUES {wanted}) AS wanted CROSS JOIN {self._name} AS row_"
            found += self._fetch(f"{self._select} FROM {source} WHERE {matches}", chunk)
        return found

    def where(self, condition: str, *parameters: Any) -> list[M]:
        return self._fetch(f"{self._select} FROM {self._name} AS row_ WHERE {condition}", parameters)

    def insert(self, rows: Collection[M], on_conflict: str = "") -> None:
        if not rows:
            return
        database = connections[DEFAULT_DB_ALIAS]
        with database.cursor() as cursor:
            if database.vendor == "sqlite":
                cursor.executemany(
                    f"{self._insert} VALUES ({', '.join(['%s'] * len(self._columns))}) {on_conflict}",
                    [_convert(self._values(row.__dict__), self._to_sqlite) for row in rows],
                )
            else:
                # One JSON parameter is far cheaper for the driver than one parameter per cell.
                source = f"json_populate_recordset(NULL::{self._name}, %s)"
                cells = [dict(zip(self._columns, self._values(row.__dict__), strict=True)) for row in rows]
                cursor.execute(
                    f"{self._insert} SELECT {_quoted(self._columns)} FROM {source} {on_conflict}",
                    [_json_text(cells)],
                )

    def _fetch(self, sql: str, parameters: Sequence[Any]) -> list[M]:
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(sql, parameters)
            rows = cursor.fetchall()
        return [self.new(**dict(zip(self._columns, _convert(row, self._from_database), strict=True))) for row in rows]


def overwriting(*columns: str) -> str:
    """The `on_conflict` that turns an insert into an update of these columns."""
    return "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f'"{name}" = excluded."{name}"' for name in columns)
