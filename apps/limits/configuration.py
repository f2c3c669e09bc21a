"""A workspace's configuration, compiled once per process and version, so that a decision reads none of it."""

import threading
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from typing import Any

from cachetools import LRUCache
from django.utils.functional import cached_property

from apps.limits.matrix import SPENDING_KINDS, Kind, Period, Scope
from apps.limits.models import Increase, Limit
from apps.limits.names import names_after_renames
from apps.limits.rules import Cap, Subject, cap_of
from apps.limits.windows import Calendar
from apps.llm_models.models import LlmModel
from apps.llm_models.rules import Resolver
from apps.llm_models.selectors import known_models
from apps.prices.price_list import PriceList
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces.access import BEING_EDITED
from apps.workspaces.locks import LockState
from apps.workspaces.models import Workspace


class CompiledWorkflow:
    """A workflow, and the limits that its runs meet on the way up to the workspace."""

    def __init__(self, configuration: "Configuration", workflow: Subject, supervisor: bool, deleted: bool) -> None:
        assert workflow.project_id is not None
        self._configuration = configuration
        self.subject = workflow
        self.project = configuration.subject(Scope.PROJECT, workflow.project_id)
        self.path = workflow.path or ""
        self.subjects = (configuration.workspace, self.project, workflow)
        self.supervisor = supervisor
        self.deleted = deleted

    @cached_property
    def caps(self) -> list[Cap]:
        """Including those that are off, which go on counting."""
        return [cap for subject in self.subjects for cap in self._configuration.caps_of(subject)]

    @cached_property
    def active_caps(self) -> list[Cap]:
        return [cap for cap in self.caps if cap.enabled]

    @cached_property
    def spending_caps(self) -> list[Cap]:
        return [cap for cap in self.active_caps if cap.kind in SPENDING_KINDS]

    @cached_property
    def execution_caps(self) -> list[Cap]:
        return [cap for cap in self.active_caps if cap.kind == Kind.EXECUTIONS]


class _Increases:
    """The temporary increases in force at one moment, by limit. One lapses with no edit, so with no new version."""

    def __init__(self, workspace_id: int, now: datetime) -> None:
        self.amounts: dict[int, int] = defaultdict(int)
        self.lapses: dict[int, Counter[datetime]] = defaultdict(Counter)
        self._since: datetime | None = None
        granted = Increase.objects.filter(workspace_id=workspace_id, status=Increase.Status.GRANTED)
        for limit_id, amount, until in granted.order_by("until").values_list("limit_id", "amount", "until"):
            if until <= now:
                self._since = until
            else:
                self.amounts[limit_id] += amount
                self.lapses[limit_id][until] += amount
        self._until = min(map(min, self.lapses.values()), default=None)

    def are_the_same_at(self, moment: datetime) -> bool:
        return (self._since is None or self._since <= moment) and (self._until is None or moment < self._until)


class Configuration:
    def __init__(self, workspace_id: int, version: int, now: datetime) -> None:
        self.workspace_id = workspace_id
        self.version = version
        self._increases = _Increases(workspace_id, now)
        # Readers hold no lock, so an edit may land between these queries. Each row is read before the
        # rows that it refers to, which are never deleted, so that no reference can dangle.
        limits: Any = Limit.objects.filter(workspace_id=workspace_id).order_by("pk").values_list(named=True)
        self._limit_rows = {row.id: row for row in limits}
        workflow_rows = list(Workflow.objects.filter(workspace_id=workspace_id).values_list(*_WORKFLOW))
        workspace = Workspace.objects.select_related("plan").get(pk=workspace_id)

        self.calendar = Calendar(workspace.timezone, workspace.week_start)
        self.refuses_unchecked = workspace.on_check_failure == Workspace.OnCheckFailure.REFUSE
        self.resolver = Resolver(known_models(workspace_id))
        self.prices = PriceList(workspace_id, self.resolver, self.calendar.zone)
        self.workspace = Subject(Scope.WORKSPACE, workspace_id, None, workspace.name)
        self._subjects: dict[tuple[str, int], Subject] = {(Scope.WORKSPACE, workspace_id): self.workspace}
        self._by_path: dict[tuple[str, str | None], Subject] = {(Scope.WORKSPACE, None): self.workspace}
        for scope, model in ((Scope.PROJECT, Project), (Scope.MODEL, LlmModel)):
            for pk, slug, name, deleted_at in model.objects.filter(workspace_id=workspace_id).values_list(*_NAMED):
                self._add(Subject(scope, pk, slug, name, pk if model is Project else None), deleted_at is None)

        self.workflows: dict[int, CompiledWorkflow] = {}
        for pk, slug, name, deleted_at, project_id, supervisor in workflow_rows:
            path = f"{self.subject(Scope.PROJECT, project_id).path}/{slug}"
            workflow = Subject(Scope.WORKFLOW, pk, path, name, project_id)
            self._add(workflow, deleted_at is None)
            self.workflows[pk] = CompiledWorkflow(self, workflow, supervisor, deleted=deleted_at is not None)

        self.caps: dict[int, Cap] = {}
        for pk, row in self._limit_rows.items():
            increase, lapses = self._increases.amounts.get(pk, 0), self._increases.lapses.get(pk)
            self.caps[pk] = cap_of(row, self.subject_of(row), increase, lapses.items() if lapses else ())
        for cap, name in names_after_renames(self.caps.values()).items():
            self.caps[cap.id or 0] = replace(cap, name_after_rename=name)
        self._caps_of: dict[tuple[str, int], list[Cap]] = defaultdict(list)
        for cap in self.caps.values():
            self._caps_of[cap.subject.scope, cap.subject.id].append(cap)

        self.plan_cap: Cap | None = None
        if (maximum := workspace.plan.parallel_limit) is not None:
            name = f"{workspace.plan.name} plan"
            self.plan_cap = Cap(None, name, Kind.PARALLEL, self.workspace, Period.NONE, maximum)
            self._caps_of[Scope.WORKSPACE, workspace_id].append(self.plan_cap)

    def holds_at(self, lock: LockState) -> bool:
        return self.version == lock.config_version and self._increases.are_the_same_at(lock.now)

    def _add(self, subject: Subject, live: bool) -> None:
        self._subjects[subject.scope, subject.id] = subject
        if live:
            self._by_path[subject.scope, subject.path] = subject

    def saved_limit(self, cap: Cap) -> Limit:
        """The row that the cap was compiled from, to read without a query."""
        return Limit(**self._limit_rows[cap.id or 0]._asdict())

    def subject(self, scope: str, subject_id: int) -> Subject:
        """Finds deleted ones too."""
        return self._subjects[scope, subject_id]

    def subject_of(self, limit: Any) -> Subject:
        return self.subject(
            limit.scope, limit.project_id or limit.workflow_id or limit.llm_model_id or self.workspace_id
        )

    def subject_at(self, scope: str, path: str | None) -> Subject | None:
        return self._by_path.get((scope, path))

    def subjects(self, scope: str) -> list[Subject]:
        return [subject for subject in self._by_path.values() if subject.scope == scope]

    def own_model(self, model_id: int | None) -> Subject | None:
        """Built-in models cannot be limited, so they are no subject."""
        return self._subjects.get((Scope.MODEL, model_id)) if model_id else None

    def caps_of(self, subject: Subject | None) -> list[Cap]:
        return self._caps_of.get((subject.scope, subject.id), []) if subject else []

    def slot_caps(self, project_id: int) -> list[Cap]:
        """The plan's parallel limit and the project's."""
        caps = [*self.caps_of(self.workspace), *self.caps_of(self.subject(Scope.PROJECT, project_id))]
        return [cap for cap in caps if cap.enabled and cap.kind == Kind.PARALLEL]

    def model_caps(self, model_id: int | None) -> list[Cap]:
        return [cap for cap in self.caps_of(self.own_model(model_id)) if cap.enabled]

    def parents_of(self, subject: Subject) -> list[Subject]:
        if subject.scope == Scope.WORKFLOW:
            return [self.workflows[subject.id].project, self.workspace]
        return [] if subject.scope == Scope.WORKSPACE else [self.workspace]

    def caps_below(self, subject: Subject) -> list[Cap]:
        return self._caps_below.get(subject, [])

    @cached_property
    def _caps_below(self) -> dict[Subject, list[Cap]]:
        below = defaultdict(list)
        for cap in self.caps.values():
            for parent in self.parents_of(cap.subject):
                below[parent].append(cap)
        return below

    def is_supervisor(self, subject: Subject | None) -> bool:
        return subject is not None and subject.scope == Scope.WORKFLOW and self.workflows[subject.id].supervisor


_NAMED = ("pk", "slug", "name", "deleted_at")
_WORKFLOW = (*_NAMED, "project_id", "supervisor")

_cache: LRUCache[int, Configuration] = LRUCache(maxsize=2000)
_cache_mutex = threading.Lock()


def configuration_at(lock: LockState) -> Configuration:
    if lock.config_version == BEING_EDITED:
        return Configuration(lock.workspace_id, BEING_EDITED, lock.now)
    with _cache_mutex:
        configuration = _cache.get(lock.workspace_id)
    if configuration is None or not configuration.holds_at(lock):
        configuration = Configuration(lock.workspace_id, lock.config_version, lock.now)
        with _cache_mutex:
            _cache[lock.workspace_id] = configuration
    return configuration
