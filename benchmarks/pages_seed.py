"""A big workspace for the pages benchmark. Import it only after django.setup()."""

from datetime import timedelta
from typing import Any

from django.db import connection

from apps.accounts.services import make_admin
from apps.core import clock
from apps.engine.commands import Command
from apps.engine.dispatch import submit_all
from apps.limits.matrix import Scope
from apps.limits.rules import Subject
from apps.limits.services import create_limit
from apps.llm_models.services import create_model
from apps.projects.services import create_project
from apps.runs import bodies, operations
from apps.runs.models import Intervention, LedgerEntry, Run
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.services import create_workflow
from apps.workspaces.access import Access, command_access
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.models import User
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.grants import grant_role
from apps.workspaces.services.members import add_member
from apps.workspaces.services.roles import create_role
from apps.workspaces.services.workspaces import create_workspace

PROJECTS = 200
DAYS = 90
SLOTS_IN_A_PROJECT = 2
LIVE_RUNS = 3000


def seed(runs: int) -> tuple[User, User]:
    """Returns an admin, and a lead who reads one project."""
    with clock.set_to(clock.now() - timedelta(days=DAYS + 1)):
        workspace = create_workspace(command_access(0, "benchmark").actor, slug="big", parallel_limit=1000)
        access = command_access(workspace.pk, "benchmark")
        with editing(access):
            people = _configure(access)
    _add_history(workspace.pk, runs)
    rebuild_totals(workspace.pk)
    starts = [
        Command(operations.START, bodies.Start(id=f"live-{n}", workflow=f"team-{n % PROJECTS}/review"))
        for n in range(LIVE_RUNS)
    ]
    submit_all(access, starts)
    roll_up()
    if connection.vendor == "postgresql":  # as its autovacuum would have by now
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
    return people


def _configure(access: Access) -> tuple[User, User]:
    """1,000 limits. Projects and workflows get consecutive ids, which `_add_history` relies on."""
    model = create_model(access, slug="opus")
    workspace = Subject(Scope.WORKSPACE, access.workspace_id, None, "Big")
    create_limit(access, workspace, kind="tokens", period="month", maximum=10**12)
    create_limit(access, Subject(Scope.MODEL, model.pk, "opus", "Opus"), kind="tokens", period="day", maximum=10**12)
    projects = [create_project(access, slug=f"team-{number}") for number in range(PROJECTS)]
    for project in projects:
        workflow = create_workflow(access, project, slug="review")
        team = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
        job = Subject(Scope.WORKFLOW, workflow.pk, workflow.path, workflow.name, project.pk)
        create_limit(access, team, kind="parallel", period="", maximum=SLOTS_IN_A_PROJECT)
        create_limit(access, team, kind="tokens", period="month", maximum=10**9, warning_percent=80)
        create_limit(access, job, kind="executions", period="week", maximum=10**6)
        if project != projects[-1]:
            create_limit(access, team, kind="tokens", period="day", maximum=10**8)
            create_limit(access, job, kind="tokens", period="run", maximum=10**6)
    lead = add_member(access, "lead@example.com").user
    grant_role(access, lead, create_role(access, name="Leads", permissions=["usageLimit.read"]), projects[0])
    grant_role(access, lead, role_by_name(access, "Auditors"), projects[0])
    return make_admin(access, "admin@example.com"), lead


def _add_history(workspace_id: int, runs: int) -> None:
    """Written by the database itself, since the engine would take minutes. One run in 51 was skipped."""
    seconds = f"{int(clock.now().timestamp()) - DAYS * 86400} + n * {DAYS * 86400 / runs}"
    at = f"to_timestamp({seconds})" if connection.vendor == "postgresql" else f"datetime({seconds}, 'unixepoch')"
    place = {"workspace_id": workspace_id, "project_id": f"1 + n % {PROJECTS}", "workflow_id": f"1 + n % {PROJECTS}"}
    ran, skipped = "n % 51 > 0", "n % 51 = 0"

    def insert(model: Any, where: str, **columns: Any) -> None:
        with connection.cursor() as cursor:
            cursor.execute(
                f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs - 1}) "
                f"INSERT INTO {model._meta.db_table} ({', '.join(map(connection.ops.quote_name, columns))}) "
                f"SELECT {', '.join(map(str, columns.values()))} FROM numbers WHERE {where}"
            )

    with locked(workspace_id) as lock:
        run_id = f"{lock.last_id + 1} + 2 * n"
        insert(
            Run,
            "true",
            id=run_id,
            **place,
            external_id="'run-' || n",
            status=f"CASE WHEN {ran} THEN 'completed' ELSE 'skipped' END",
            reason=f"CASE WHEN {skipped} THEN 'limit_full' END",
            tokens=f"CASE WHEN {ran} THEN 1000 ELSE 0 END",
            started_at=f"CASE WHEN {ran} THEN {at} END",
            **dict.fromkeys(("created_at", "finished_at"), at),
            **dict.fromkeys(("runner", "message"), "''"),
            **dict.fromkeys(("lease_seconds", "payload_bytes", "reserved"), 0),
            **dict.fromkeys(("supervisor", "unchecked", "revived"), "false"),
        )
        insert(
            LedgerEntry,
            ran,
            **dict.fromkeys(("id", "position"), f"{run_id} + 1"),
            **place,
            run_id=run_id,
            kind="'report'",
            report_id="'report'",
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
        lock.last_id += 2 * runs
