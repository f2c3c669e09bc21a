"""Reads and writes many rows of a model in one plain statement.

The engine runs while its workspace is locked, and the ORM would spend most of that time compiling
queries. The models still define the tables; this only moves their rows.
"""

from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, Generic, TypeVar

import msgspec
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

from apps.core.statements import Rows, Statement, send, send_now, uses_sqlite

M = TypeVar("M", bound=models.Model)
Keys = Iterable[tuple[Any, ...]]

_MOST_PARAMETERS = 30_000  # SQLite takes 32,766
# SQLite compiles and keeps a statement for each number of rows, so there must not be many.
_ROWS_IN_A_STATEMENT = 20
_AS_STORED = "_as_stored"  # the attribute in which a row keeps its values as they were last read or saved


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
    def __init__(self, model: type[M], *, database_gives_id: bool = False) -> None:
        self._model = model
        self._name = model._meta.db_table
        fields = [
            field for field in model._meta.fields if field.concrete and not (database_gives_id and field.primary_key)
        ]
        self._columns = [field.attname for field in fields]
        self._defaults = {field.attname: field.get_default() for field in fields}
        self._values = itemgetter(*self._columns)
        times = [field.attname for field in fields if isinstance(field, models.DateTimeField)]
        documents = [field.attname for field in fields if isinstance(field, models.JSONField)]
        to_sqlite = dict.fromkeys(times, _sqlite_time) | dict.fromkeys(documents, _json_text)
        self._to_sqlite = [(self._columns.index(name), convert) for name, convert in to_sqlite.items()]
        self._from_database = dict.fromkeys(times, _in_utc) | dict.fromkeys(documents, msgspec.json.decode)
        self._documents = documents
        self._select = "SELECT " + ", ".join(f'row_."{column}"' for column in self._columns)
        self._quoted = ", ".join(f'"{column}"' for column in self._columns)
        self._into = f"INTO {self._name} ({self._quoted})"
        self._lookup_sql = lru_cache(maxsize=64)(self._write_lookup)
        self._as_json = msgspec.defstruct("Row", self._columns, gc=False)

    def new(self, **values: Any) -> M:
        """Like `Model(**values)`, without the signals, and with each foreign key given by its id."""
        row = object.__new__(self._model)
        row.__dict__ = cells = self._defaults | values
        if len(cells) != len(self._defaults):
            raise TypeError(f"{self._model.__name__} has no column {min(values.keys() - self._defaults.keys())!r}.")
        cells["_state"] = ModelState()
        return row

    def find(self, columns: tuple[str, ...], keys: Keys) -> list[M]:
        """The rows whose `columns` equal one of `keys`, each found through an index."""
        found: list[M] = []
        self.load(columns, keys, found.extend, send_now)
        return found

    def load(
        self, columns: tuple[str, ...], keys: Keys, keep: Callable[[list[M]], Any], send: Callable[..., None] = send
    ) -> None:
        """Like `find`, and can share a round trip: `keep` is given the rows when they come."""
        parameters = list(chain.from_iterable(keys))
        step = _MOST_PARAMETERS // len(columns) * len(columns)
        for start in range(0, len(parameters), step):
            chunk = parameters[start : start + step]
            send(Statement(self._lookup_sql(columns, len(chunk) // len(columns)), chunk, partial(self._receive, keep)))

    def where(self, condition: str, *parameters: Any) -> list[M]:
        found: list[M] = []
        sql = f"{self._select} FROM {self._name} AS row_ WHERE {condition}"
        send_now(Statement(sql, parameters, partial(self._receive, found.extend)))
        return found

    def _write_lookup(self, columns: tuple[str, ...], count: int) -> str:
        # CROSS JOIN keeps SQLite from scanning the table instead.
        source = f"(VALUES {_placeholders(count, len(columns))}) AS wanted CROSS JOIN {self._name} AS row_"
        matches = " AND ".join(f'row_."{name}" = wanted.column{n}' for n, name in enumerate(columns, 1))
        return f"{self._select} FROM {source} WHERE {matches}"

    def _receive(self, keep: Callable[[list[M]], Any], rows: Rows) -> None:
        found = []
        for row in rows:
            instance = object.__new__(self._model)
            instance.__dict__ = values = dict(zip(self._columns, row, strict=True))
            for name, convert in self._from_database.items():
                if values[name] is not None:
                    values[name] = convert(values[name])
            values["_state"], values[_AS_STORED] = ModelState(), self._values(values)
            found.append(instance)
        keep(found)

    def save(self, rows: Collection[M]) -> None:
        """Inserts the rows that are new, and in the same statement updates the columns that have changed."""
        cells, now, before = [], [], []
        for values in map(vars, rows):
            cells.append(current := self._values(values))
            if stored := values.get(_AS_STORED):
                now.append(current)
                before.append(stored)
            values[_AS_STORED] = current
        if before:
            # Only these are set, because SQLite rewrites each index on a column that is set, even to the value
            # that it had. A JSON document may have been changed in place, which no comparison would show.
            columns = zip(self._columns, zip(*now, strict=True), zip(*before, strict=True), strict=True)
            changed = [name for name, new, old in columns if new != old or name in self._documents]
            self._insert(cells, overwriting(*changed) if changed else "ON CONFLICT (id) DO NOTHING")
        elif cells:
            self._insert(cells, "")

    def insert(self, rows: Collection[M], on_conflict: str = "") -> None:
        if rows:
            self._insert(list(map(self._values, map(vars, rows))), on_conflict)

    def _insert(self, cells: Rows, on_conflict: str) -> None:
        if uses_sqlite():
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


class IdentityMap(Generic[M]):
    """Keeps each row as one object for a whole transaction, so that no change to it is lost."""

    def __init__(self, table: Table[M], *unique_columns: str) -> None:
        self._table, self._columns, self._key_of = table, unique_columns, attrgetter(*unique_columns)
        self.known: dict[tuple[Any, ...], M | None] = {}  # None for a row that does not exist

    def load(self, keys: Keys) -> None:
        if missing := {key: None for key in keys if key not in self.known}:
            self.known.update(missing)
            self._table.load(self._columns, missing, self.keep)

    def get(self, key: tuple[Any, ...]) -> M | None:
        if key not in self.known:
            self.load([key])
        return self.known[key]

    def add(self, row: M) -> None:
        self.known[self._key_of(row)] = row

    def keep(self, rows: Iterable[M]) -> list[M]:
        """For rows that have just been read. Those that were known already are returned as they were known."""
        kept = []
        for row in rows:
            key = self._key_of(row)
            known = self.known[key] = self.known.get(key) or row
            kept.append(known)
        return kept


@lru_cache(maxsize=256)
def overwriting(*columns: str) -> str:
    """The `on_conflict` that turns an insert into an update of these columns."""
    return "ON CONFLICT (id) DO UPDATE SET " + ", ".join(f'"{name}" = excluded."{name}"' for name in columns)
