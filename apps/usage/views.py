from dataclasses import replace
from functools import reduce
from typing import Any

from django.http import HttpRequest, HttpResponseBase

from apps.core import money
from apps.core.errors import Invalid, Refusal
from apps.limits.amounts import read_typed
from apps.limits.matrix import Kind
from apps.limits.meter import Reading
from apps.limits.rules import Cap, figure
from apps.runs.models import Run
from apps.runs.selectors import unpriced_names
from apps.ui import paging
from apps.ui.money import as_typed
from apps.ui.navigation import Menu
from apps.ui.spreadsheets import csv_download
from apps.ui.views import WorkspacePage
from apps.usage import proposals, report, statements
from apps.usage.chart import OTHERS, stacked_chart
from apps.usage.forms import StatementFilters, UsageFilters
from apps.usage.replay import DAYS, replay
from apps.usage.suggestion import suggest
from apps.usage.sums import Amounts
from apps.workspaces.permissions import Permission

usage_tabs = Menu()
_ROWS = 20
_REPLAYED_RUNS = 20
# Choosing a group narrows the page to it, and divides it further.
_NEXT_GROUPING = {
    report.By.PROJECT: report.By.WORKFLOW,
    report.By.WORKFLOW: report.By.STEP,
    report.By.MODEL: report.By.WORKFLOW,
}


def _figures(amounts: Amounts) -> dict[str, Any]:
    return {
        **amounts._asdict(),
        "dollars": money.show(amounts.cost),
        "exact": money.show_exact(amounts.cost),
        "estimated": money.show(amounts.estimated_cost),
    }


class UsageSection(WorkspacePage):
    title = "Usage"
    description = "What runs have used, counted as the limits count it."
    permission: Permission | None = Permission.LIMIT_READ
    tab_menu = usage_tabs

    def load(self, **_: Any) -> None:
        self.reading = Reading(self.workspace.pk)


class UsagePage(UsageSection):
    template_name = "usage/usage.html"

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
            "total": _figures(found.total),
            "each_execution": money.show(found.total.cost // executions) if executions else "",
            "chart": stacked_chart(found),
            "page": page,
            "rows": [self._row(found, number, group, filters) for number, group in page.items],
            "with_executions": found.by in report.WITH_EXECUTIONS,
            "of_one_model": bool(filters.subjects["model"]),
            "unpriced": unpriced_names(access, reading) if access.has(Permission.LIMIT_READ) else [],
            "dearest": self._dearest(found.dearest),
        }

    def _row(self, found: report.Report, number: int, group: report.Group, filters: UsageFilters) -> dict[str, Any]:
        choices = dict(getattr(filters.fields.get(found.by), "choices", ()))
        query = self.request.GET.copy()
        query.pop("page", None)
        query[found.by], query["by"] = group.path or "", _NEXT_GROUPING.get(found.by, "")
        return _figures(group.amounts) | {
            "name": group.name,
            "path": group.path if found.by == report.By.WORKFLOW else "",
            "url": f"?{query.urlencode()}" if group.path in choices else "",
            "colour": number if group.days else OTHERS,
            "part": group.amounts.of(found.measure),
            "whole": found.total.of(found.measure) or 1,
        }

    def _dearest(self, runs: list[Run]) -> list[tuple[Run, str, str]]:
        known = all(run.workflow_id in self.reading.configuration.routes for run in runs)
        routes = (self.reading if known else Reading(self.workspace.pk)).configuration.routes
        return [(run, routes[run.workflow_id].path, money.show(run.cost)) for run in runs]


class Statements(UsageSection):
    template_name = "usage/statements.html"

    def context(self) -> dict[str, Any]:
        filters = StatementFilters(self.request.GET, self.reading)
        month = statements.month_of(self.reading, filters.first_day)
        projects: dict[str | None, tuple[str, Amounts]] = {}
        for line in statements.statement(self.access, self.reading, month, {}):
            _, so_far = projects.get(line.project.path, ("", Amounts()))
            projects[line.project.path] = line.project.name, so_far.plus(line.amounts)
        rows = [{"path": path, "name": name, **_figures(amounts)} for path, (name, amounts) in projects.items()]
        return {
            "filters": filters,
            "month": filters.first_day,
            "is_open": self.reading.now < month.end,
            "total": _figures(reduce(Amounts.plus, (amounts for _, amounts in projects.values()), Amounts())),
            "page": paging.numbered(self.request, sorted(rows, key=lambda row: -row["cost"])),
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

    template_name = "usage/foresight.html"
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
            "maximum": figure(cap.kind, cap.maximum),
            "filled": [(each, figure(cap.kind, each.used)) for each in reversed(found.filled)],
        }
