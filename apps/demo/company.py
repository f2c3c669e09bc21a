"""The sample company's configuration: how it was set up, and who changed what during the month."""

import random
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from apps.core import clock
from apps.demo import catalogue, costs, mishaps, policies
from apps.demo.catalogue import ADMIN, AUDITOR, ENGINEER, LEAD, OPERATOR
from apps.demo.costs import add_limit, limit_id
from apps.limits.matrix import Kind, Mode, Period, Scope
from apps.limits.services import delete_limit, update_limit
from apps.llm_models.services import create_model
from apps.projects.selectors import project_by_slug
from apps.projects.services import create_project
from apps.runs.models import LedgerEntry
from apps.runs.services import void_report
from apps.workflows.services import create_workflow
from apps.workspaces.access import Access, command_access, key_access, person_access
from apps.workspaces.actors import Via
from apps.workspaces.locks import peek
from apps.workspaces.models import ApiKey, User, Workspace
from apps.workspaces.permissions import ADMINS, Permission
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.grants import grant_role
from apps.workspaces.services.keys import create_key, revoke_key
from apps.workspaces.services.members import add_member
from apps.workspaces.services.roles import create_role
from apps.workspaces.services.workspaces import create_workspace, update_plan, update_workspace

MILLION = 10**6
_COMMAND = "runcap workspace create"


class Company:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @classmethod
    def found(cls, slug: str, name: str, timezone: str, parallel_limit: int) -> "Company":
        founder = command_access(0, _COMMAND).actor
        workspace = create_workspace(founder, slug=slug, name=name, timezone=timezone, parallel_limit=parallel_limit)
        _hire(command_access(workspace.pk, _COMMAND), ADMIN, ADMINS)
        return cls(workspace)

    def person(self, email: str = ADMIN, via: Via = Via.PAGE) -> Access:
        return person_access(User.objects.get(email=email), self.workspace.pk, via)

    def key(self, name: str) -> ApiKey:
        """The first of that name, since a visitor may add another."""
        return ApiKey.objects.filter(workspace=self.workspace, name=name).earliest("pk")

    def use_key(self, name: str) -> Access:
        key = self.key(name)
        access = key_access(key, peek(self.workspace.pk).config_version)
        if key.last_used_at is None or clock.now() - key.last_used_at > timedelta(minutes=1):
            ApiKey.objects.filter(pk=key.pk).update(last_used_at=clock.now())
        return access

    def add_key(self, name: str, role: str, *projects: str, **fields: Any) -> str:
        admin = self.person()
        places = [project_by_slug(admin, slug) for slug in projects]
        return create_key(admin, name=name, role=role_by_name(admin, role), projects=places, **fields)[1]

    def ask_for_decisions(self, chance: random.Random) -> None:
        policies.act(self.use_key(catalogue.RUNNER_KEY), self.person(), chance)

    def set_up(self) -> None:
        admin = self.person()
        update_workspace(admin, week_start=Workspace.WeekStart.MONDAY)
        projects = {slug: create_project(admin, slug=slug, name=name) for slug, name in catalogue.PROJECTS.items()}
        for path, job in catalogue.JOBS.items():
            slug = path.partition("/")[2]
            create_workflow(admin, projects[job.project], slug=slug, name=job.name, supervisor=slug == "watchdog")
        create_model(admin, slug="opus", name="Opus (production)", matches=["claude-opus-*"])
        create_model(admin, slug="sonnet", name="Sonnet (production)", matches=["claude-sonnet-*"])

        leading = [Permission.LIMIT_READ, Permission.LIMIT_EDIT, Permission.RUN_READ, Permission.RUN_MANAGE]
        create_role(admin, name="Team leads", permissions=leading)
        _hire(admin, LEAD, "Team leads", "payments")
        _hire(admin, ENGINEER, "Members")
        self.add_key(catalogue.RUNNER_KEY, "Services")
        self.add_key("Terraform", ADMINS)
        self.add_key("Growth prototype", "Services", "growth")

        add_limit(admin, Scope.WORKSPACE, None, Period.MONTH, 6_000 * MILLION, warning_percent=80)
        add_limit(admin, Scope.WORKSPACE, None, Period.DAY, 500 * MILLION, warning_percent=80)
        add_limit(admin, Scope.PROJECT, "payments", Period.MONTH, 600 * MILLION, warning_percent=75)
        add_limit(admin, Scope.PROJECT, "platform", Period.WEEK, 200 * MILLION, warning_percent=80)
        add_limit(admin, Scope.PROJECT, "support", Period.NONE, 2, Kind.PARALLEL)
        add_limit(admin, Scope.PROJECT, "platform", Period.NONE, 4, Kind.PARALLEL)
        add_limit(admin, Scope.PROJECT, "data", Period.WEEK, 400 * MILLION)
        add_limit(admin, Scope.PROJECT, "growth", Period.WEEK, 200, Kind.EXECUTIONS)
        add_limit(admin, Scope.MODEL, "opus", Period.WEEK, 300 * MILLION, warning_percent=80)
        add_limit(admin, Scope.WORKFLOW, "platform/alerts", Period.RUN, 8_000)
        add_limit(admin, Scope.WORKFLOW, "growth/leads", Period.DAY, 8, Kind.EXECUTIONS, warning_percent=75)
        add_limit(admin, Scope.WORKFLOW, "growth/campaigns", Period.MONTH, 20 * MILLION, warning_percent=80)
        add_limit(admin, Scope.WORKFLOW, "data/backfill", Period.DAY, 30 * MILLION, warning_percent=80)
        costs.set_up(admin)

    def changes(self) -> list[tuple[int, Callable[[], object]]]:
        """Each with how many days ago it was made."""
        admin, lead = self.person(), self.person(LEAD)
        own: dict[int, Callable[[], object]] = {
            29: lambda: add_limit(lead, Scope.WORKFLOW, "payments/disputes", Period.RUN, 4 * MILLION),
            26: lambda: _hire(admin, AUDITOR, "Auditors"),
            23: lambda: self._edit(admin, "Platform tokens per week", maximum=400 * MILLION),
            20: lambda: update_plan(self.person(OPERATOR, Via.ADMIN), name="Business", parallel_limit=16),
            17: lambda: self._edit(self.use_key("Terraform"), "Customer support parallel executions", maximum=3),
            15: lambda: revoke_key(admin, self.key("Growth prototype")),
            13: lambda: add_limit(
                admin, Scope.WORKFLOW, "support/replies", Period.DAY, 25 * MILLION, mode=Mode.MONITOR
            ),
            11: self._void_a_report,
            9: lambda: delete_limit(admin, limit_id(admin, "Growth executions per week")),
            7: lambda: self.add_key("Payments CI", "Services", "payments", expires_at=clock.now() + timedelta(days=90)),
            5: lambda: self._edit(admin, "Data tokens per week", enabled=False),
            3: lambda: self._edit(admin, "Payments tokens per month", maximum=1_200 * MILLION),
            2: lambda: self._edit(self.use_key("Terraform"), "Platform tokens per week", maximum=700 * MILLION),
            1: lambda: self._edit(lead, "Dispute evidence tokens per run", maximum=5 * MILLION),
        }
        runner = self.use_key(catalogue.RUNNER_KEY)
        return [*mishaps.changes(runner, admin).items(), *own.items(), *costs.changes(admin, lead).items()]

    def _edit(self, access: Access, name: str, **changes: Any) -> None:
        update_limit(access, limit_id(access, name), **changes)

    def _void_a_report(self) -> None:
        entry = LedgerEntry.objects.filter(workspace=self.workspace, kind=LedgerEntry.Kind.REPORT).latest("pk")
        reason = "The runner sent this usage twice, under two ids."
        void_report(self.person(), entry.run.external_id, entry.report_id or "", reason)


def _hire(access: Access, email: str, role: str, project: str | None = None) -> None:
    place = project_by_slug(access, project) if project else None
    grant_role(access, add_member(access, email).user, role_by_name(access, role), place)
