"""Rows written by the database itself, since the engine would take minutes. Import it after django.setup()."""

from typing import Any

from django.db import connection


def insert_rows(count: int, model: Any, where: str, times: int = 1, /, **columns: Any) -> None:
    """`where` and the columns are SQL over `n`, which is below `count`, and `k`, which is below `times`."""
    defaults = {field.column: repr(field.get_default()) for field in model._meta.concrete_fields if not field.null}
    columns = defaults | columns
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count - 1}), "
            f"copies(k) AS (VALUES {', '.join(f'({k})' for k in range(times))}) "
            f"INSERT INTO {model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))}) "
            f"SELECT {', '.join(map(str, columns.values()))} FROM numbers CROSS JOIN copies WHERE {where}"
        )
