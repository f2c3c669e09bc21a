"""History written by the database itself, since the engine would take minutes. Import it after django.setup()."""

from functools import partial
from typing import Any

from django.db import connection

from apps.core import clock
from apps.runs.models import Intervention, LedgerEntry, Run
from apps.workspaces.locks import locked

PROJECTS = 200
DAYS = 90


def insert_rows(count: int, model: Any, where: str, times: int = 1, /, **columns: Any) -> None:
    """`where` and the columns are SQL over `n`, which is below `count`, and `k`, which is below `times`."""
    defaults = {field.column: repr(field.get_default()) for field in model._meta.concrete_fields if not field.null}
    columns = defaults | columns
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count - 1}), "
            f"turns(k) AS (VALUES {', '.join(f'({k})' for k in range(times))}) "
            f"INSERT INTO {model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))}) "
            f"SELECT {', '.join(map(str, columns.values()))} FROM numbers CROSS JOIN turns WHERE {where}"
        )


def add_history(workspace_id: int, runs: int, reports_in_a_run: int = 1) -> None:
    """Finished runs of the installation's first 200 projects and workflows. One run in 51 was skipped."""
    seconds = f"{int(clock.now().timestamp()) - DAYS * 86400} + n * {DAYS * 86400 / runs}"
    at = f"to_timestamp({seconds})" if connection.vendor == "postgresql" else f"datetime({seconds}, 'unixepoch')"
    place = {"workspace_id": workspace_id, "project_id": f"1 + n % {PROJECTS}", "workflow_id": f"1 + n % {PROJECTS}"}
    ran, skipped = "n % 51 > 0", "n % 51 = 0"

    with locked(workspace_id) as lock:
        ids_in_a_run = 1 + reports_in_a_run
        run_id = f"{lock.last_id + 1} + {ids_in_a_run} * n"
        insert = partial(insert_rows, runs)
        insert(
            Run,
            "true",
            id=run_id,
            **place,
            external_id="'run-' || n",
            status=f"CASE WHEN {ran} THEN 'completed' ELSE 'skipped' END",
            reason=f"CASE WHEN {skipped} THEN 'limit_full' END",
            tokens=f"CASE WHEN {ran} THEN {1000 * reports_in_a_run} ELSE 0 END",
            started_at=f"CASE WHEN {ran} THEN {at} END",
            **dict.fromkeys(("created_at", "finished_at"), at),
            lease_seconds=3600,
        )
        insert(
            LedgerEntry,
            ran,
            reports_in_a_run,
            **dict.fromkeys(("id", "position"), f"{run_id} + 1 + k"),
            **place,
            run_id=run_id,
            kind="'report'",
            report_id="'report-' || k",
            model_name="'opus'",
            step="''",
            tokens=1000,
            **dict.fromkeys(("recorded_at", "counted_at"), at),
        )
        insert(
            Intervention,
            skipped,
            id=run_id,
            workspace_id=workspace_id,
            run_id=run_id,
            limit_id=1,
            effect="'skipped'",
            at=at,
        )
        lock.last_id += ids_in_a_run * runs
