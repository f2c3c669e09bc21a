"""Reads and writes many rows of a model in one plain statement.

The engine runs while its workspace is locked, and the ORM would spend most of that time compiling
queries. The models still define the tables; this only moves their rows.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

from apps.core.statements import Rows, Statement, send, send_now

M = TypeVar("M", bound=models.Model)

_MOST_PARAMETERS = 30_000  # SQLite takes 32,766
# SQLite compiles and keeps a statement for each number of rows, so there must not be many.
_ROWS_IN_A_STATEMENT = 20


def _json_text(value: Any) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


@lru_cache(maxsize=64)  # the rows of one transaction have few distinct times
def _sqlite_time(value: datetime | None) -> str | None:
    return str(value.astimezone(UTC)).removesuffix("+00:00") if value else None  # as Django stores it


def _in_utc(value: datetime) -> datetime:
    return value if value.tzinfo else datetime.combine(value, value.time(), UTC)


@lru_cache(maxsize=128)
def _placeholders(rows: int, columns: int) -> str:
    return ", ".join([f"({', '.join(['%s'] * columns)})"] * rows)


class Table(Generic[M]):
    def __init__(self, model: type[M]) -> None:
        self._model = model
        self._name = model._meta.db_table
        fields = [field for field in model._meta.fields if field.concrete]
        self._columns = [field.attname for field in fields]
        self._defaults = {field.attname: field.get_default() for field in fields}
        self._values = itemgetter(*self._columns)
        times = [field.attname for field in fields if isinstance(field, models.DateTimeField)]
        documents = [field.attname for field in fields if isinstance(field, models.JSONField)]
        to_sqlite = dict.fromkeys(times, _sqlite_time) | dict.fromkeys(documents, _json_text)
        self._to_sqlite = [(self._columns.index(name), convert) for name, convert in to_sqlite.items()]
        self._from_database = dict.fromkeys(times, _in_utc) | dict.fromkeys(documents, msgspec.json.decode)
        self._select = "SELECT " + ", ".join(f'row_."{column}"' for column in self._columns)
        self._quoted = ", ".join(f'"{column}"' for column in self._columns)
        self._into = f"INTO {self._name} ({self._quoted})"
        self._as_json = msgspec.defstruct("Row", self._columns, gc=False)

    def new(self, **values: Any) -> M:
        """Like `Model(**values)`, without the signals and per-field checks."""
        row = object.__new__(self._model)
        row.__dict__ = cells = self._defaults | values
        cells["_state"] = ModelState()
        return row

    def find(self, columns: Sequence[str], keys: Collection[tuple[Any, ...]]) -> list[M]:
        """The rows whose `columns` equal one of `keys`, each found through an index."""
        found: list[M] = []
        for statement in self._lookups(columns, keys, found.extend):
            send_now(statement)
        return found

    def load(self, columns: Sequence[str], keys: Collection[tuple[Any, ...]], keep: Callable[[list[M]], Any]) -> None:
        """Like `find`, and can share a trip: `keep` is given the rows when they come."""
        for statement in self._lookups(columns, keys, keep):
            send(statement)

    def where(self, condition: str, *parameters: Any) -> list[M]:
        found: list[M] = []
        sql = f"{self._select} FROM {self._name} AS row_ WHERE {condition}"
        send_now(Statement(sql, parameters, partial(self._receive, found.extend)))
        return found

    def _lookups(
        self, columns: Sequence[str], keys: Collection[tuple[Any, ...]], keep: Callable[[list[M]], Any]
    ) -> Iterator[Statement]:
        if not keys:
            return
        parameters = list(chain.from_iterable(keys))
        step = _MOST_PARAMETERS // len(columns) * len(columns)
        for start in range(0, len(parameters), step):
            chunk = parameters[start : start + step]
            wanted = _placeholders(len(chunk) // len(columns), len(columns))
            # CROSS JOIN keeps SQLite from scanning the table instead.
            source = f"(VALUES {wanted}) AS wanted CROSS JOIN {self._name} AS row_"
            matches = " AND ".join(f'row_."{name}" = wanted.column{n}' for n, name in enumerate(columns, 1))
            yield Statement(f"{self._select} FROM {source} WHERE {matches}", chunk, partial(self._receive, keep))

    def _receive(self, keep: Callable[[list[M]], Any], rows: Rows) -> None:
        found = []
        for row in rows:
            values = vars(instance := self.new())
            values.update(zip(self._columns, row, strict=True))
            for name, convert in self._from_database.items():
                if values[name] is not None:
                    values[name] = convert(values[name])
            found.append(instance)
        keep(found)

    def insert(self, rows: Collection[M], on_conflict: str = "") -> None:
        if not rows:
            return
        cells = list(map(self._values, map(vars, rows)))
        if connections[DEFAULT_DB_ALIAS].vendor == "sqlite":
            self._insert_in_sqlite(cells, on_conflict)
        else:
            # One JSON parameter is far cheaper for the driver than one parameter per cell.
            source = f"json_populate_recordset(NULL::{self._name}, %s)"
            document = _json_text([self._as_json(*row) for row in cells])
            send(Statement(f"INSERT {self._into} SELECT {self._quoted} FROM {source} {on_conflict}", [document]))

    def _insert_in_sqlite(self, cells: Rows, on_conflict: str) -> None:
        """Several rows to a statement, because each statement lets the other threads in while the lock is held."""
        width, values = len(self._columns), list(chain.from_iterable(cells))
        for index, convert in self._to_sqlite:
            values[index::width] = map(convert, values[index::width])
        # A failure undoes the whole transaction, so SQLite need not keep a journal to undo the one statement.
        insert, step = f"INSERT OR FAIL {self._into} VALUES", _ROWS_IN_A_STATEMENT * width
        whole = len(values) // step * step
        if whole:
            sql = f"{insert} {_placeholders(_ROWS_IN_A_STATEMENT, width)} {on_conflict}"
            with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
                cursor.executemany(sql, [values[start : start + step] for start in range(0, whole, step)])
        if rest := values[whole:]:
            send_now(Statement(f"{insert} {_placeholders(len(rest) // width, width)} {on_conflict}", rest))


def overwriting(*columns: str) -> str:
    """The `on_conflict` that turns an insert into an update of these columns."""
    return "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f'"{name}" = excluded."{name}"' for name in columns)
