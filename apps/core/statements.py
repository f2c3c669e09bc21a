"""Plain SQL statements that can share a round trip to PostgreSQL.

Each round trip lengthens the time for which a workspace is locked. SQLite runs inside this process, so it gains
nothing from that, and is given each statement at once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections

from apps.core.database import as_outage

Rows = list[tuple[Any, ...]]


class Statement(NamedTuple):
    sql: str
    parameters: Sequence[Any]
    receive: Callable[[Rows], None] | None = None


class CombinedStatementsFailed(Exception):
    """The database does not say which statement failed. Repeat the transaction `one_by_one` to learn it."""


_gathered: ContextVar[list[Statement] | None] = ContextVar("gathered_statements", default=None)
_one_by_one = ContextVar("one_by_one", default=False)


def send(statement: Statement) -> None:
    """Now or, inside `one_round_trip`, at its end."""
    if (gathered := _gathered.get()) is None:
        send_now(statement)
    else:
        gathered.append(statement)


def send_now(*statements: Statement) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        if len(statements) == 1:
            cursor.execute(statements[0].sql, statements[0].parameters)
        else:
            parameters = [value for statement in statements for value in statement.parameters]
            cursor.execute("; ".join(statement.sql for statement in statements), parameters)
        for index, statement in enumerate(statements):
            if index:
                cursor.nextset()
            if statement.receive:
                statement.receive(cursor.fetchall())


@cache  # each use of `connection` is a slow look-up of this thread's
def uses_sqlite() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "sqlite"


def one_round_trip() -> AbstractContextManager[None]:
    """Nothing inside may depend on a statement that is sent inside. Nested, it joins the outer one."""
    return nullcontext() if uses_sqlite() or _gathered.get() is not None or _one_by_one.get() else _gathering()


@contextmanager
def _gathering() -> Iterator[None]:
    gathered: list[Statement] = []
    token = _gathered.set(gathered)
    try:
        yield
    finally:
        _gathered.reset(token)
    try:
        if gathered:
            send_now(*gathered)
    except DatabaseError as error:
        if as_outage(error):
            raise
        raise CombinedStatementsFailed from error


@contextmanager
def one_by_one() -> Iterator[None]:
    token = _one_by_one.set(True)
    try:
        yield
    finally:
        _one_by_one.reset(token)
