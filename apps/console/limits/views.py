from datetime import datetime
from typing import Any

from apps.audit.rows import entry_rows
from apps.audit.selectors import find_entries
from apps.console import menus
from apps.console.limits.filters import LimitFilters, ParentsFilter
from apps.console.limits.increases import increase_rows
from apps.console.limits.rows import LimitRow, in_table_order, ways_to_add
from apps.console.runs.rows import run_rows
from apps.core.database import snapshot
from apps.limits import selectors
from apps.limits.increases.selectors import find_increases
from apps.limits.matrix import SPENDING_KINDS, Period, Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.rules import allowance
from apps.runs.models import Intervention
from apps.ui import paging
from apps.ui.charts import DayChart, day_chart
from apps.ui.views import WorkspacePage
from apps.usage import selectors as usage
from apps.usage.forecast import forecasts
from apps.usage.sums import current_window, last_days
from apps.workspaces.permissions import Permission

CHART_DAYS = 31  # always holds the whole of the current month so far


class Limits(WorkspacePage):
    template_name = "console/limits/list.html"
    title = "Limits"
    description = "Every ceiling that applies in this workspace. A run has to fit under all of those that cover it."
    permission = Permission.LIMIT_READ
    tab_menu = menus.LIMITS

    def context(self) -> dict[str, Any]:
        filters = LimitFilters(self.request.GET)
        reading = Reading(self.workspace.pk)
        found = selectors.find_limits(self.access, reading, include_plan=True, **filters.chosen)
        page = paging.numbered(self.request, in_table_order(found))
        ahead = forecasts(reading, page.items)
        rows = [LimitRow(self, reading.configuration, each, forecast=ahead.get(each.cap.id)) for each in page.items]
        return {"filters": filters, "page": page, "rows": rows, "ways_to_add": ways_to_add(self)}


def limits_tab(page: WorkspacePage, scope: Scope, subject_id: int) -> dict[str, Any]:
    """The context of a project's or a workflow's Limits tab."""
    reading = Reading(page.workspace.pk)
    subject = reading.configuration.subject(scope, subject_id)
    page.access.require(Permission.LIMIT_READ, subject.project_id)
    filters = ParentsFilter(page.request.GET)
    found = selectors.find_limits(page.access, reading, subjects=[subject], include_plan=True, **filters.chosen)
    may_edit = selectors.may_edit(page.access, subject)
    ahead = forecasts(reading, found)
    rows = [
        LimitRow(
            page,
            reading.configuration,
            standing,
            is_editable=may_edit and is_own,
            is_inherited=not is_own,
            forecast=ahead.get(standing.cap.id),
        )
        for standing in in_table_order(found)
        for is_own in [standing.cap.subject == subject]
    ]
    rows.sort(key=lambda row: row.is_inherited)
    return {"filters": filters, "rows": rows, "subject": subject, "ways_to_add": ways_to_add(page, subject)}


class LimitPage(WorkspacePage):
    template_name = "console/limits/detail.html"
    parents = [("Limits", "limits")]

    def load(self, limit_id: int = 0, **_: Any) -> None:
        # One moment for both, so that the bars add up to the figure even under traffic.
        with snapshot():
            self.reading = Reading(self.workspace.pk)
            self.cap = selectors.readable_cap(self.access, self.reading.configuration, limit_id)
            self.chart = self._chart()
            # Last, because on PostgreSQL no query can follow one that failed.
            (self.standing,) = self.reading.standings([self.cap])
        self.title = self.cap.shown_name
        self.description = f"{self.cap.subject.full_label} may use {allowance(self.cap)}."

    def context(self) -> dict[str, Any]:
        cap, access = self.cap, self.access
        forecast = forecasts(self.reading, [self.standing]).get(cap.id)
        increases = find_increases(access, limit_id=cap.id).order_by("-until")[:10]
        context = {
            "row": LimitRow(
                self,
                self.reading.configuration,
                self.standing,
                is_editable=selectors.may_edit(access, cap.subject),
                forecast=forecast,
            ),
            "increases": increase_rows(self, self.reading.configuration, increases),
            "overlaps": selectors.warnings_for(access, self.reading.configuration, cap),
            "chart": self.chart,
            "counts_from": self._counts_from(),
        }
        if access.has_anywhere(Permission.RUN_READ):
            visible = access.rows_with(Permission.RUN_READ, "run__project_id")
            interventions = Intervention.objects.filter(visible, limit_id=cap.id or 0).select_related("run")
            page = paging.newest_first(self.request, interventions, size=10)
            runs = run_rows(self, [each.run for each in page.items])
            context |= {"page": page, "interventions": list(zip(page.items, runs, strict=True))}
        if access.has(Permission.AUDIT_READ, cap.subject.project_id):
            context["entries"] = entry_rows(find_entries(access, limit_id=cap.id).order_by("-pk")[:10])
        return context

    def _counts_from(self) -> datetime | None:
        """Its creation, if that leaves out the start of the current window."""
        if not self.cap.has_window:
            return None
        start = current_window(self.reading, self.cap.period).start
        newer = Limit.objects.filter(pk=self.cap.id or 0, created_at__gt=start)
        return newer.values_list("created_at", flat=True).first()

    def _chart(self) -> DayChart | None:
        cap, reading = self.cap, self.reading
        window = last_days(reading, CHART_DAYS)
        unit = cap.kind.value if cap.kind in SPENDING_KINDS else "executions"
        if cap.has_window:
            return day_chart(
                usage.daily_for_limit(self.access, reading, window, cap),
                unit,
                maximum=cap.maximum if cap.period == Period.DAY else None,
                current_from=current_window(reading, cap.period)
                .start.astimezone(reading.configuration.calendar.zone)
                .date(),
            )
        if not selectors.may_read(self.access, cap.subject):
            return None
        days = usage.daily(self.access, reading, window, cap.subject)
        return day_chart([(day, amounts.of(unit)) for day, amounts in days.items()], unit)
