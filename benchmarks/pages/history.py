"""Ninety lopsided days, written by the database itself. Import it only after django.setup()."""

from typing import Any

from django.db import connection
from django.db.models import Model

from apps.core import clock
from apps.runs.models import Intervention, LedgerEntry, Run
from apps.workspaces.locks import locked
from benchmarks.history import insert_rows
from benchmarks.pages.size import Size

DAYS = 90
MODELS = 4
USUAL_TOKENS = 5500  # in a report, on average
TOKEN_COST = 4000  # nano-dollars


def _case(condition: str, value: object, otherwise: object = "NULL") -> str:
    return f"CASE WHEN {condition} THEN {value} ELSE {otherwise} END"


def _at(count: int, later_by: int = 0) -> str:
    """Spreads `count` rows over the days."""
    seconds = f"{int(clock.now().timestamp()) - DAYS * 86400 - 600 + later_by} + n * {DAYS * 86400 / count}"
    return f"to_timestamp({seconds})" if connection.vendor == "postgresql" else f"datetime({seconds}, 'unixepoch')"


def add_runs(workspace_id: int, size: Size, first_model: int) -> None:
    """The first project has a quarter of the runs, and the last only the three oldest. Exceptions are rare.

    `n` numbers the runs, and `k` a run's entries, of which 0 is its start.
    """
    draw = "(CAST(n AS bigint) * 7919 % 1000)"
    project = _case("n < 3", size.projects, f"1 + {' * '.join([draw] * 4)} * {size.projects - 1} / {1000**4}")
    place = {"workspace_id": workspace_id, "project_id": project, "workflow_id": project}
    skipped, failed, silent, reported = "n % 51 = 50", "n % 997 = 7", "n % 499 = 9", "k > 0"
    in_a_report = f"(1000 + n % 9001 * 7919 % {2 * (USUAL_TOKENS - 1000) + 1})"
    in_a_run = _case(f"{skipped} OR {silent}", 0, f"{in_a_report} * {size.reports_in_a_run}")
    at, ids_in_a_run = _at(size.runs), size.reports_in_a_run + 2
    with locked(workspace_id) as lock:
        run_id = f"{lock.last_id + 1} + n * {ids_in_a_run}"
        insert_rows(
            size.runs,
            Run,
            "true",
            id=run_id,
            **place,
            external_id="'run-' || n",
            status=_case(skipped, "'skipped'", _case(failed, "'failed'", "'completed'")),
            reason=_case(skipped, "'limit_full'", _case(failed, "'reported_failure'")),
            unchecked=f"n % 1009 = 11 AND NOT {skipped}",
            lease_seconds=3600,
            tokens=in_a_run,
            cost=f"{in_a_run} * {TOKEN_COST}",
            start_position=_case(skipped, "NULL", f"{run_id} + 1"),
            created_at=at,
            started_at=_case(skipped, "NULL", at),
            finished_at=_at(size.runs, later_by=300),
        )
        insert_rows(
            size.runs,
            LedgerEntry,
            f"NOT ({skipped} OR {silent} AND {reported})",
            size.reports_in_a_run + 1,
            **dict.fromkeys(("id", "position"), f"{run_id} + 1 + k"),
            **place,
            run_id=run_id,
            kind=_case(reported, _case("n % 2003 = 13", "'estimate'", "'report'"), "'execution'"),
            report_id=_case(reported, "'r' || k"),
            llm_model_id=_case(reported, f"{first_model} + (n + k / 2) % {MODELS}"),
            step=_case(reported, "'step ' || (k % 3)", "''"),
            tokens=_case(reported, in_a_report, 0),
            cost=_case(reported, f"{in_a_report} * {TOKEN_COST}", 0),
            **dict.fromkeys(("recorded_at", "counted_at"), at),
        )
        refusals = {"id": run_id, "run_id": run_id, "limit_id": 1, "effect": "'skipped'", "at": at}
        insert_rows(size.runs, Intervention, skipped, workspace_id=workspace_id, **refusals)
        lock.last_id += ids_in_a_run * size.runs


def repeat(row: Any, count: int, *, numbered_by_lock: bool = True, **columns: object) -> int:
    """Adds copies of a real row, but for the given columns. Returns the id of the first."""
    model: type[Model] = type(row)
    same = {
        str(field.column): f'(SELECT "{field.column}" FROM {model._meta.db_table} WHERE id = {row.pk})'
        for field in model._meta.concrete_fields
    }
    with locked(row.workspace_id) as lock:
        if numbered_by_lock:
            first, lock.last_id = lock.last_id + 1, lock.last_id + count
        else:
            first = model._default_manager.latest("pk").pk + 1
        insert_rows(count, model, "true", **same | {"id": f"{first} + n"} | columns)
    return first
