"""The large installation of `benchmarks.scale`. Import it after django.setup()."""

from functools import partial

from django.db import connection

from apps.core import clock
from apps.limits.matrix import Scope
from apps.limits.rules import Subject
from apps.limits.services import create_limit
from apps.llm_models.services import create_model
from apps.projects.services import create_project
from apps.runs.models import Intervention, LedgerEntry, Run
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.services import create_workflow
from apps.workspaces.access import Access, command_access
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.services.workspaces import create_workspace
from benchmarks.history import insert_rows

WORKSPACES = 1000
PROJECTS = 200
DAYS = 90


def fill(ledger_entries: int) -> None:
    """The workspace `big` has all of the history, and a tenth of the limits."""
    operator = command_access(0, "benchmark").actor
    big = create_workspace(operator, slug="big")
    with editing(command_access(big.pk, "benchmark")) as access:
        _configure_big(access)
    for number in range(WORKSPACES - 1):
        with editing(command_access(create_workspace(operator, slug=f"small-{number}").pk, "benchmark")) as access:
            project = create_project(access, slug="core")
            subject = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
            for kind in ("tokens", "cost", "executions"):
                for period in ("day", "week", "month"):
                    create_limit(access, subject, kind=kind, period=period, maximum=1000)
    _add_history(big.pk, ledger_entries // 49, reports_in_a_run=50)  # one run in 51 has none
    rebuild_totals(big.pk)
    roll_up()
    if connection.vendor == "postgresql":  # as its own housekeeping would have by now
        connection.cursor().execute("VACUUM ANALYZE")
        connection.cursor().execute("CHECKPOINT")
    connection.close()


def _configure_big(access: Access) -> None:
    """Projects and workflows get consecutive ids, which `_add_history` relies on."""
    model = create_model(access, slug="opus")
    workspace = Subject(Scope.WORKSPACE, access.workspace_id, None, "Big")
    create_limit(access, workspace, kind="tokens", period="month", maximum=10**12)
    create_limit(access, Subject(Scope.MODEL, model.pk, "opus", "Opus"), kind="tokens", period="day", maximum=10**12)
    for project in [create_project(access, slug=f"team-{number}") for number in range(PROJECTS)]:
        workflow = create_workflow(access, project, slug="review")
        team = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
        job = Subject(Scope.WORKFLOW, workflow.pk, workflow.path, workflow.name, project.pk)
        create_limit(access, team, kind="parallel", period="", maximum=2)
        create_limit(access, team, kind="tokens", period="month", maximum=10**9, warning_percent=80)
        create_limit(access, team, kind="tokens", period="day", maximum=10**8)
        create_limit(access, job, kind="executions", period="week", maximum=10**6)
        create_limit(access, job, kind="tokens", period="run", maximum=10**6)


def _add_history(workspace_id: int, runs: int, reports_in_a_run: int) -> None:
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
