"""Ninety days of a busy workspace, for the usage benchmark. Import it only after django.setup()."""

from datetime import timedelta

from django.db import connection

from apps.accounts.services import make_admin
from apps.core import clock
from apps.llm_models.services import create_model
from apps.projects.services import create_project
from apps.runs.models import LedgerEntry, Run
from apps.workflows.services import create_workflow
from apps.workspaces.access import command_access
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.models import User
from apps.workspaces.services.workspaces import create_workspace
from benchmarks.history import insert_rows

DAYS = 90
PROJECTS, WORKFLOWS, MODELS = 20, 100, 4
REPORTS_IN_A_RUN, STEPS = 9, 3
USUAL_TOKENS = 5500  # in a report, on average
TOKEN_COST = 4000  # nano-dollars


def seed(entries: int) -> User:
    """Returns an admin."""
    with clock.set_to(clock.now() - timedelta(days=DAYS + 1)):
        workspace = create_workspace(command_access(0, "benchmark").actor, slug="big", timezone="Europe/London")
        access = command_access(workspace.pk, "benchmark")
        with editing(access):  # they get consecutive ids, which `_add_history` relies on
            projects = [create_project(access, slug=f"team-{number}") for number in range(PROJECTS)]
            for number in range(WORKFLOWS):
                create_workflow(access, projects[number % PROJECTS], slug=f"job-{number}")
            models = [create_model(access, slug=f"model-{number}") for number in range(MODELS)]
            admin = make_admin(access, "admin@example.com")
    _add_history(workspace.pk, entries // (REPORTS_IN_A_RUN + 1), models[0].pk)
    return admin


def _add_history(workspace_id: int, runs: int, first_model: int) -> None:
    """Written by the database itself. `n` numbers the runs, and `k` a run's entries, of which 0 is its start."""
    postgresql = connection.vendor == "postgresql"

    def at(offset: int = 0) -> str:
        seconds = f"{int(clock.now().timestamp()) - DAYS * 86400 - 600 + offset} + n * {DAYS * 86400 / runs}"
        return f"to_timestamp({seconds})" if postgresql else f"datetime({seconds}, 'unixepoch')"

    def reported(value: object, otherwise: object = "NULL") -> str:
        return f"CASE WHEN k > 0 THEN {value} ELSE {otherwise} END"

    place = {"workspace_id": workspace_id, "project_id": f"1 + n % {PROJECTS}", "workflow_id": f"1 + n % {WORKFLOWS}"}
    tokens, ids_in_a_run = f"(1000 + n % 9001 * 7919 % {2 * (USUAL_TOKENS - 1000) + 1})", REPORTS_IN_A_RUN + 2
    with locked(workspace_id) as lock:
        run_id = f"{lock.last_id + 1} + n * {ids_in_a_run}"
        insert_rows(
            runs,
            Run,
            "true",
            id=run_id,
            **place,
            external_id="'run-' || n",
            status="'completed'",
            lease_seconds=3600,
            tokens=f"{tokens} * {REPORTS_IN_A_RUN}",
            cost=f"{tokens} * {REPORTS_IN_A_RUN * TOKEN_COST}",
            start_position=f"{run_id} + 1",
            **dict.fromkeys(("created_at", "started_at"), at()),
            finished_at=at(300),
        )
        insert_rows(
            runs,
            LedgerEntry,
            "true",
            REPORTS_IN_A_RUN + 1,
            **dict.fromkeys(("id", "position"), f"{run_id} + 1 + k"),
            **place,
            run_id=run_id,
            kind=reported("'report'", "'execution'"),
            report_id=reported("'r' || k"),
            llm_model_id=reported(f"{first_model} + (n + k % {STEPS} / 2) % {MODELS}"),
            step=reported(f"'step ' || (k % {STEPS})", "''"),
            tokens=reported(tokens, 0),
            cost=reported(f"{tokens} * {TOKEN_COST}", 0),
            **dict.fromkeys(("recorded_at", "counted_at"), at()),
        )
        lock.last_id += ids_in_a_run * runs
