from typing import Any

from django import forms
from django.db.models import F

from apps.console import menus
from apps.console.runs.rows import activity, run_rows
from apps.limits.configuration import Configuration
from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.limits.rules import Subject
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.selectors import find_runs
from apps.ui import paging
from apps.ui.forms import FilterForm, filter_field, search_field
from apps.ui.views import WorkspacePage
from apps.usage.names import names_in
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_LIVE_ROWS = 25


class RunFilters(FilterForm):
    run = search_field("Find a run by its id")
    status = filter_field("Status", "All statuses", RunStatus.choices)
    reason = filter_field("Reason", "All reasons", Reason.choices)


class WorkspaceRunFilters(RunFilters):
    field_order = ["run", "project", "workflow"]

    project = filter_field("Project", "All projects")
    workflow = filter_field("Workflow", "All workflows")

    def __init__(self, page: WorkspacePage, reading: Reading) -> None:
        super().__init__(page.request.GET)
        self._subjects: dict[tuple[str, str | None], Subject] = {}
        for scope in (Scope.PROJECT, Scope.WORKFLOW):
            self._offer(scope, page.access, reading.configuration)

    def _offer(self, scope: Scope, access: Access, configuration: Configuration) -> None:
        """Deleted ones too, since their runs stay readable."""
        choices = []
        for pk, name in names_in(configuration, scope).items():
            subject = configuration.subject(scope, pk)
            if access.has(Permission.RUN_READ, subject.project_id):
                self._subjects[scope, name.path] = subject
                shown = name._replace(name=name.path or "") if scope == Scope.WORKFLOW else name
                choices.append((name.path, shown.label))
        field = self.fields[scope]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [*field.choices, *sorted(choices, key=lambda choice: choice[1].lower())]  # type: ignore[misc]

    @property
    def chosen(self) -> dict[str, Any]:
        return {name: self._subjects.get((name, value), value) for name, value in super().chosen.items()}


def run_history(page: WorkspacePage, reading: Reading, filters: RunFilters, **fixed: Any) -> dict[str, Any]:
    chosen = filters.chosen
    external_id, status = chosen.pop("run", None), chosen.pop("status", None)
    runs = find_runs(page.access, reading, statuses=[status] if status else [], **chosen, **fixed)
    if external_id:
        runs = runs.filter(workspace=page.workspace, external_id=external_id)
    found = paging.newest_first(page.request, runs)
    return {"filters": filters, "page": found, "rows": run_rows(page, found.items)}


class RunsPage(WorkspacePage):
    title = "Runs"
    permission = Permission.RUN_READ
    tab_menu = menus.RUNS


class RunsNow(RunsPage):
    template_name = "console/runs/now.html"

    def context(self) -> dict[str, Any]:
        reading = Reading(self.workspace.pk)
        context: dict[str, Any] = {"activity": activity(self.access, reading)}
        for name, statuses in (("running", [RunStatus.RUNNING, RunStatus.STOPPING]), ("waiting", [RunStatus.ON_HOLD])):
            # Adding 0 keeps PostgreSQL to the status's index. In order of id, it would walk all of history first.
            ids = find_runs(self.access, reading, statuses=statuses).order_by(F("pk") + 0).values_list("pk", flat=True)
            page: paging.Page[int] = paging.numbered(self.request, ids, _LIVE_ROWS, parameter=name)
            runs = Run.objects.filter(pk__in=page.items).order_by("pk")
            context |= {f"{name}_page": page, name: run_rows(self, [run for run in runs if run.status in statuses])}
        return context


class RunHistory(RunsPage):
    template_name = "console/runs/history.html"

    def context(self) -> dict[str, Any]:
        reading = Reading(self.workspace.pk)
        return run_history(self, reading, WorkspaceRunFilters(self, reading))
