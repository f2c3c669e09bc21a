"""A big workspace for the pages benchmark. Import it only after django.setup()."""

from datetime import timedelta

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
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.services import create_workflow
from apps.workspaces.access import Access, command_access
from apps.workspaces.editing import editing
from apps.workspaces.models import User
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.grants import grant_role
from apps.workspaces.services.members import add_member
from apps.workspaces.services.roles import create_role
from apps.workspaces.services.workspaces import create_workspace
from benchmarks.history import DAYS, PROJECTS, add_history

SLOTS_IN_A_PROJECT = 2
LIVE_RUNS = 3000


def seed(runs: int) -> tuple[User, User]:
    """Returns an admin, and a lead who reads one project."""
    with clock.set_to(clock.now() - timedelta(days=DAYS + 1)):
        workspace = create_workspace(command_access(0, "benchmark").actor, slug="big", parallel_limit=1000)
        access = command_access(workspace.pk, "benchmark")
        with editing(access):
            people = configure(access)
    add_history(workspace.pk, runs)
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


def configure(access: Access) -> tuple[User, User]:
    """1,000 limits. Projects and workflows get consecutive ids, which `add_history` relies on."""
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
