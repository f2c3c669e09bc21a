"""Query expressions that Django lacks."""

from collections.abc import Sequence
from typing import Any

from django.db.models import BigIntegerField, F, Func


class LastPassed(Func):
    """The index of the last of the sorted `edges` that the column has reached, by binary search; else 0.

    It writes its own SQL, since the ORM takes longer to compile a year's `Case`s than the database to run them.
    """

    def __init__(self, column: str, edges: Sequence[Any]) -> None:
        super().__init__(F(column), output_field=BigIntegerField())
        self._edges = edges

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, tuple[Any, ...]]:
        (source,) = self.get_source_expressions()
        column, parameters = compiler.compile(source)[0], []

        def search(low: int, high: int) -> str:
            if high - low == 1:
                return str(low)
            middle = (low + high) // 2
            parameters.append(source.output_field.get_db_prep_value(self._edges[middle], connection))
            return f"CASE WHEN {column} >= %s THEN {search(middle, high)} ELSE {search(low, middle)} END"

        return f"CAST({search(0, len(self._edges))} AS bigint)", tuple(parameters)
