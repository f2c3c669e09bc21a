from dataclasses import replace
from functools import reduce
from typing import Any

from django.http import HttpRequest, HttpResponseBase

from apps.console import menus
from apps.console.usage.chart import OTHERS, stacked_chart
from apps.console.usage.forms import StatementFilters, UsageFilters
from apps.core.errors import Invalid, Refusal
from apps.limits.amounts import read_typed
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, figure, used_figure
from apps.runs.models import Run
from apps.runs.selectors import unpriced_names
from apps.ui import paging
from apps.ui.money import as_typed
from apps.ui.spreadsheets import csv_download
from apps.ui.views import WorkspacePage
from apps.usage import proposals, report, statements
from apps.usage.names import Name
from apps.usage.replay import DAYS, replay
from apps.usage.selectors import names_of
from apps.usage.suggestion import suggest
from apps.usage.sums import Amounts
from apps.workspaces.permissions import Permission

_ROWS = 20
_REPLAYED_RUNS = 20
# Choosing a group narrows the page to it with this filter, and divides it further.
_NARROWING = {
    report.By.PROJECT: ("project", report.By.WORKFLOW),
    report.By.WORKFLOW: ("workflow", report.By.STEP),
    report.By.MODEL: ("model_name", report.By.WORKFLOW),
    report.By.LLM_MODEL: ("model", report.By.MODEL),
}


class UsageSection(WorkspacePage):
    title = "Usage"
    description = "What runs have used, counted as the limits count it."
    permission: Permission | None = Permission.LIMIT_READ
    tab_menu = menus.USAGE

    def load(self, **_: Any) -> None:
        self.reading = Reading(self.workspace.pk)


class UsagePage(UsageSection):
    template_name = "console/usage/usage.html"

    def context(self) -> dict[str, Any]:
        access, reading = self.access, self.reading
        filters = UsageFilters(self.request.GET, reading, access)
        place = report.place_named(access, reading, **filters.subjects)
        found = report.usage_report(access, reading, filters.window, place, *filters.grouping)
        page = paging.numbered(self.request, list(enumerate(found.groups, 1)), size=_ROWS)
        executions = found.total.executions
        return {
            "filters": filters,
            "report": found,
            "first_day": min(found.days),
            "last_day": max(found.days),
            "total": found.total,
            "each_execution": found.total.cost // executions if executions else None,
            "chart": stacked_chart(found),
            "page": page,
            "rows": [self._row(found, number, group) for number, group in page.items],
            "with_executions": found.by in report.WITH_EXECUTIONS,
            "of_one_model": bool(filters.subjects["model"] or filters.subjects["model_name"]),
            "unpriced": unpriced_names(access, reading) if access.has(Permission.LIMIT_READ) else [],
            "dearest": self._dearest(found.dearest),
        }

    def _row(self, found: report.Report, number: int, group: report.Group) -> dict[str, Any]:
        return group.amounts._asdict() | {
            "name": group.name.name,
            "deleted": group.name.deleted,
            "path": group.name.path if found.by == report.By.WORKFLOW else "",
            "url": self._narrowed_to(found.by, group.name.path),
            "colour": number if group.days else OTHERS,
            "part": group.amounts.of(found.measure),
            "whole": found.total.of(found.measure) or 1,
        }

    def _narrowed_to(self, by: report.By, path: str | None) -> str:
        if by not in _NARROWING or path is None:
            return ""
        query, (parameter, next_grouping) = self.request.GET.copy(), _NARROWING[by]
        query.pop("page", None)
        query[parameter], query["by"] = path, next_grouping
        return f"?{query.urlencode()}"

    def _dearest(self, runs: list[Run]) -> list[tuple[Run, Name]]:
        names = names_of(self.workspace.pk, Scope.WORKFLOW, {run.workflow_id for run in runs})
        return [(run, names[run.workflow_id]) for run in runs]


class Statements(UsageSection):
    template_name = "console/usage/statements.html"

    def context(self) -> dict[str, Any]:
        filters = StatementFilters(self.request.GET, self.reading)
        month = statements.month_of(self.reading, filters.first_day)
        rows = statements.by_project(self.access, self.reading, month)
        return {
            "filters": filters,
            "month": filters.first_day,
            "is_open": self.reading.now < month.end,
            "total": reduce(Amounts.plus, (amounts for _, amounts in rows), Amounts()),
            "page": paging.numbered(self.request, rows),
        }


class StatementFile(UsageSection):
    def get(self, request: HttpRequest) -> HttpResponseBase:
        filters, project = StatementFilters(request.GET, self.reading), request.GET.get("project", "")
        filters.require_valid()
        month = statements.month_of(self.reading, filters.first_day)
        place = report.place_named(self.access, self.reading, project=project)
        lines = statements.statement(self.access, self.reading, month, place)
        name = "-".join(filter(None, (self.workspace.slug, project, month.label[:7])))
        ending = "-so-far" if self.reading.now < month.end else ""
        return csv_download(f"{name}{ending}.csv", statements.as_csv(lines, month, self.workspace.timezone))


class Foresight(UsageSection):
    """The suggestion and the replay for one window of the limit form, which sends what has been typed so far."""

    template_name = "console/usage/foresight.html"
    permission = None

    def context(self) -> dict[str, Any]:
        typed, row = self.request.GET, self.request.GET.get("row", "")
        try:
            cap = proposals.proposed(
                self.access,
                self.reading,
                kind=typed.get("kind", ""),
                scope=typed.get("scope", ""),
                subject=typed.get("subject") or None,
                period=typed.get(f"{row}-period", typed.get("period", "")),
            )
            self.access.require(Permission.LIMIT_READ, cap.subject.project_id)
        except Refusal:  # the form is not filled in that far, or its history is not this person's to see
            return {}
        return {"cap": cap, **self._suggestion(cap, row), **self._replay(cap, typed.get(f"{row}-maximum", ""))}

    def _suggestion(self, cap: Cap, row: str) -> dict[str, Any]:
        if "saved" in self.request.GET:
            return {}
        found = suggest(self.access, self.reading, cap.subject, cap.kind, cap.period)
        text = found and (as_typed(found.maximum) if cap.kind == Kind.COST else f"{found.maximum:,}")
        return {"is_new": True, "suggestion": found, "suggested": text, "input_id": f"id_{row}-maximum"}

    def _replay(self, cap: Cap, text: str) -> dict[str, Any]:
        try:
            cap = replace(cap, maximum=read_typed(cap.kind, text, "maximum"))
        except Invalid:  # the field says so
            return {}
        found = replay(self.access, self.reading, cap, _REPLAYED_RUNS)
        return {
            "replay": found,
            "days": DAYS,
            "maximum": figure(cap.kind, cap.maximum, exact=True),
            "filled": [(each, used_figure(cap, each.used)) for each in reversed(found.filled)],
        }
