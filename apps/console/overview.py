"""Overview, and Plan & usage."""

import json
from functools import reduce
from typing import Any

from apps.console.limits.rows import LimitRow
from apps.console.limits.views import CHART_DAYS
from apps.console.runs.rows import activity, slots_of
from apps.core.links import absolute_url
from apps.limits.matrix import Kind, Scope, Status
from apps.limits.meter import Reading
from apps.limits.selectors import find_limits
from apps.projects.selectors import visible_projects
from apps.runs.models import Run
from apps.ui import paging
from apps.ui.charts import day_chart
from apps.ui.views import WorkspacePage
from apps.usage import selectors as usage
from apps.usage.statements import by_project
from apps.usage.sums import Amounts, current_window, last_days
from apps.workspaces.models import ApiKey, Plan
from apps.workspaces.permissions import Permission

_MOST_ROWS = 6
_MOST_LIMITS = 10
_NEEDING_ATTENTION = (Status.AT_LIMIT, Status.REFUSING_CALLS, Status.NEAR_LIMIT, Status.USAGE_UNAVAILABLE)


def _this_month(page: WorkspacePage, reading: Reading) -> dict[str, Any]:
    window = current_window(reading)
    shares = sorted(by_project(page.access, reading, window), key=lambda row: (-row[1].tokens, -row[1].executions))
    total = reduce(Amounts.plus, (used for _, used in shares), Amounts())
    is_whole = page.access.has(Permission.LIMIT_READ)
    return {"window": window, "is_whole_workspace": is_whole, "shares": shares, **total._asdict()}


def _urgency(row: LimitRow) -> tuple[bool, int, int]:
    """Parallel limits come last: a slot frees itself, and a budget does not."""
    return row.cap.kind == Kind.PARALLEL, _NEEDING_ATTENTION.index(row.status), -row.percent


class Overview(WorkspacePage):
    template_name = "console/overview.html"
    title = "Overview"

    def context(self) -> dict[str, Any]:
        reading, access = Reading(self.workspace.pk), self.access
        if access.has(Permission.WORKSPACE_MANAGE) and not Run.objects.filter(workspace=self.workspace).exists():
            return {"first_steps": self._first_steps(reading)}
        context: dict[str, Any] = {"most_rows": _MOST_ROWS}
        if access.has_anywhere(Permission.RUN_READ):
            context |= {"may_read_runs": True, "activity": activity(access, reading)}
        if access.has_anywhere(Permission.LIMIT_READ):
            standings = find_limits(access, reading, include_plan=True)
            pressed = [standing for standing in standings if standing.status in _NEEDING_ATTENTION]
            rows = sorted((LimitRow(self, reading.configuration, standing) for standing in pressed), key=_urgency)
            context |= {
                "attention": rows[:_MOST_LIMITS],
                "attention_count": len(rows),
                "limit_count": len(standings),
                "month": _this_month(self, reading),
            }
        if access.has(Permission.LIMIT_READ):
            days = usage.daily(access, reading, last_days(reading, CHART_DAYS), reading.configuration.workspace)
            first = max(days).replace(day=1)
            context["chart"] = day_chart(
                [(day, used.tokens) for day, used in days.items()], "tokens", current_from=first
            )
        return context

    def _first_steps(self, reading: Reading) -> dict[str, Any]:
        workflows = reading.configuration.subjects(Scope.WORKFLOW)
        body = json.dumps({"workflow": workflows[0].path if workflows else "PROJECT/WORKFLOW", "lease_seconds": 60})
        return {
            "project": visible_projects(self.access).order_by("pk").first(),
            "has_workflow": bool(workflows),
            "has_limit": bool(reading.configuration.caps),
            "has_key": ApiKey.objects.filter(workspace=self.workspace, revoked_at=None).exists(),
            "command": (
                f"curl {absolute_url('/api/v1/runs')} \\\n"
                '  -H "Authorization: Bearer $RUNCAP_KEY" -H "Content-Type: application/json" \\\n'
                f"  -d '{body}'"
            ),
        }


class PlanAndUsage(WorkspacePage):
    template_name = "console/plan.html"
    title = "Plan & usage"
    description = "The plan sets how many runs the whole workspace may have in parallel. Only the operator changes it."
    permission = Permission.LIMIT_READ

    def context(self) -> dict[str, Any]:
        reading = Reading(self.workspace.pk)
        slots = slots_of(self.access, reading, [reading.configuration.workspace])
        month = _this_month(self, reading)
        return {
            "plan": Plan.objects.get(workspace=self.workspace),
            "slots": slots[0] if slots else None,
            "activity": activity(self.access, reading, Permission.LIMIT_READ),
            "month": month,
            "page": paging.numbered(self.request, month["shares"], size=20),
        }
