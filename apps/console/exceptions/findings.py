"""Everything that happened outside the rules, from the projects whose audit trail the actor may read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce

from apps.audit.models import AuditEntry
from apps.audit.selectors import find_entries
from apps.console.exceptions.overshoots import Maxima, Overshoot, overshoots
from apps.core import money
from apps.limits.matrix import CALENDAR_PERIODS, SPENDING_KINDS, Mode, Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.rules import amount
from apps.limits.windows import Window
from apps.policies.models import Decision, ResolvedHold
from apps.runs.models import LedgerEntry, Reason, Run, VoidedReport
from apps.usage.grouping import INSTANT
from apps.usage.models import WORKFLOW
from apps.usage.selectors import where_held
from apps.usage.sums import DAY, Amounts, Summary, inside, summed
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.permissions import Permission

CATEGORIES = {
    "overshoot": ("Past a maximum", "Limits that are off or only monitor are included."),
    "unchecked": ("Unchecked runs", "They went ahead while limits could not be checked."),
    "revived": ("Revived runs", "They ran again after their lease had run out."),
    "supervisor": ("Supervisor runs", "No limit skips, holds or stops them."),
    "silent": ("Runs that reported nothing", "They ended under a token or cost limit with no usage reported."),
    "estimated": ("Estimated tokens", "An estimate was counted in place of a report."),
    "estimated_cost": ("Estimated cost", "Priced from a bare total, or at the fallback rate."),
    "voided": ("Voided usage", "Someone took a report back."),
    "unauthorized": ("Successes without permission", "An action succeeded that no decision had allowed."),
    "resolved_hold": ("Holds resolved by hand", "Someone decided an outcome that was never reported."),
    "limit_off": ("Limits turned off", "A limit was turned off, set to monitor only, or removed."),
}


class Finding(NamedTuple):
    at: datetime
    subject: str
    detail: str
    run: str = ""
    actor: str = ""
    tokens: int | None = None
    cost: int | None = None


@dataclass
class Category:
    """Its rows are read only when they are sliced or exported."""

    key: str
    total: int
    rows: "Sequence[Any] | QuerySet[Any]"
    describe: Callable[[Any], Finding]

    def __post_init__(self) -> None:
        self.label, self.meaning = CATEGORIES[self.key]

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, part: slice) -> list[Finding]:
        return [self.describe(row) for row in self.rows[part]]

    def __iter__(self) -> Iterator[Finding]:
        return map(self.describe, self.rows.iterator() if isinstance(self.rows, QuerySet) else self.rows)


def _listed(key: str, rows: Sequence[Any], describe: Callable[[Any], Finding]) -> Category:
    return Category(key, len(rows), rows, describe)


class Exceptions:
    def __init__(self, access: Access, reading: Reading, span: Window) -> None:
        access.require_anywhere(Permission.AUDIT_READ)
        self._access, self._reading, self._span = access, reading, span
        self._place = where_held(access, Permission.AUDIT_READ, {})
        # A window that the span touches is judged whole.
        calendar = reading.configuration.calendar
        start = min(calendar.window(period, span.start).start for period in CALENDAR_PERIODS)
        end = max(calendar.window(period, span.end - INSTANT).end for period in CALENDAR_PERIODS)
        self._whole_windows = Window(start, end, "")
        audited = [model.entity_type for model in (Limit, VoidedReport, ResolvedHold)]
        self._changes = list(find_entries(access, since=start).filter(entity_type__in=audited).order_by("-pk"))

    def categories(self) -> list[Category]:
        found = [
            *summed(self._reading, self._whole_windows, self._from_sums),
            *self._from_runs(),
            *self._from_audit_trail(),
            self._estimates(),
            self._unauthorized(),
        ]
        return sorted(found, key=lambda category: list(CATEGORIES).index(category.key))

    def _during(self, field: str) -> Q:
        return Q((f"{field}__gte", self._span.start), (f"{field}__lt", self._span.end))

    def _path(self, workflow_id: int) -> str:
        if workflow_id not in self._reading.configuration.routes:  # it is newer than the reading
            self._reading = Reading(self._access.workspace_id)
        return self._reading.configuration.routes[workflow_id].path

    def _runs(self) -> QuerySet[Run]:
        """Triggered in the span. The range of ids selects nothing more, but spares reading those before it."""
        workspace_id = self._access.workspace_id
        earlier = LedgerEntry.objects.filter(workspace_id=workspace_id, counted_at__lt=self._span.start)
        after = Coalesce(Subquery(earlier.order_by("-counted_at").values("position")[:1]), first_id(workspace_id))
        in_range = Q(pk__gt=after, pk__lt=first_id(workspace_id + 1))
        return Run.objects.filter(in_range, self._during("created_at"), inside(self._place)).order_by("-pk")

    def _from_runs(self) -> list[Category]:
        covers = Q(scope=Scope.WORKSPACE) | Q(project=OuterRef("project")) | Q(workflow=OuterRef("workflow"))
        limits = Limit.objects.filter(
            covers,
            workspace_id=self._access.workspace_id,
            kind__in=SPENDING_KINDS,
            counts_after__lt=OuterRef("start_position"),
        )
        reports = LedgerEntry.objects.filter(run=OuterRef("pk"), report_id__isnull=False)
        ended = Q(tokens=0, started_at__isnull=False, finished_at__isnull=False)
        ended &= ~Q(reason=Reason.STOPPED_BY_LIMIT)  # before its first call
        conditions = {
            "unchecked": Q(unchecked=True),
            "revived": Q(revived=True),
            "supervisor": Q(supervisor=True),
            "silent": ended & Q(~Exists(reports), Exists(limits)),
        }
        runs = self._runs()
        counts = runs.aggregate(**{f"{key}_runs": Count("pk", filter=where) for key, where in conditions.items()})
        return [
            Category(key, counts[f"{key}_runs"], runs.filter(where), self._run) for key, where in conditions.items()
        ]

    def _run(self, run: Run) -> Finding:
        path, status = self._path(run.workflow_id), run.get_status_display()
        return Finding(run.created_at, path, status, run.external_id, tokens=run.tokens, cost=run.cost)

    def _from_sums(self, summary: Summary) -> list[Category]:
        access, reading = self._access, self._reading
        caps = [
            cap
            for cap in reading.configuration.caps.values()
            if access.has(Permission.AUDIT_READ, cap.subject.project_id)
        ]
        maxima = Maxima(access.workspace_id, (each for each in self._changes if each.entity_type == Limit.entity_type))
        estimated = [
            (summary.starts[day], workflow_id, amounts)
            for (day, workflow_id), amounts in summary.sums([DAY, WORKFLOW], self._place).items()
            if amounts.estimated_cost and self._span.start <= summary.starts[day] < self._span.end
        ]
        return [
            _listed("overshoot", overshoots(reading, summary, self._span, caps, self._runs(), maxima), _overshoot),
            _listed("estimated_cost", sorted(estimated, reverse=True), self._estimated_cost),
        ]

    def _estimated_cost(self, row: tuple[datetime, int, Amounts]) -> Finding:
        day, workflow_id, amounts = row
        detail = f"Out of {money.show(amounts.cost)} on that day"
        return Finding(day, self._path(workflow_id), detail, cost=amounts.estimated_cost)

    def _estimates(self) -> Category:
        entries = LedgerEntry.objects.filter(
            self._during("counted_at"),
            inside(self._place),
            workspace_id=self._access.workspace_id,
            kind=LedgerEntry.Kind.ESTIMATE,
        )
        undoing = LedgerEntry.objects.filter(
            run=OuterRef("run"), report_id=OuterRef("report_id"), kind=LedgerEntry.Kind.CORRECTION
        )
        rows = entries.annotate(undone=Exists(undoing)).select_related("run").order_by("-counted_at", "-pk")
        return Category("estimated", entries.count(), rows, self._estimate)

    def _estimate(self, entry: Any) -> Finding:
        detail = f"Call {entry.report_id} to {entry.model_name}{', since taken back' if entry.undone else ''}"
        path = self._path(entry.workflow_id)
        return Finding(entry.counted_at, path, detail, entry.run.external_id, tokens=entry.tokens, cost=entry.cost)

    def _unauthorized(self) -> Category:
        """Decisions belong to no project."""
        decisions = Decision.objects.filter(
            self._during("reported_at"), workspace_id=self._access.workspace_id, unauthorized=True
        )
        rows = decisions.order_by("-pk") if self._access.has(Permission.AUDIT_READ) else decisions.none()
        return Category("unauthorized", rows.count(), rows, _decision)

    def _from_audit_trail(self) -> list[Category]:
        entries = [entry for entry in self._changes if self._span.start <= entry.at < self._span.end]
        voided, holds, limits = (
            [entry for entry in entries if entry.entity_type == model.entity_type]
            for model in (VoidedReport, ResolvedHold, Limit)
        )
        return [
            _listed("voided", voided, _voided),
            _listed("resolved_hold", holds, _resolved_hold),
            _listed("limit_off", [entry for entry in limits if _loosening(entry)], _limit_off),
        ]


def _overshoot(found: Overshoot) -> Finding:
    used, maximum, over = (amount(found.kind, each) for each in (found.used, found.maximum, found.used - found.maximum))
    detail = f"{over} over: {used} against {maximum}"
    return Finding(found.at, found.limit_name, detail, found.run.external_id if found.run else "")


def _decision(decision: Decision) -> Finding:
    detail = f"Decision {decision.external_id}, whose result was: {decision.get_result_display()}"
    return Finding(decision.reported_at or decision.created_at, decision.action, detail, actor=decision.requested_by)


def _voided(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    cost = money.parse(after["cost"])
    return Finding(
        entry.at, f"Report {after['report']}", after["reason"], after["run"], entry.actor, after["tokens"], cost
    )


def _resolved_hold(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    detail = "Decision {decision}, resolved as {outcome}: {reason}".format(**after)
    return Finding(entry.at, after["action"], detail, actor=entry.actor)


def _loosening(entry: AuditEntry) -> str:
    before, after = entry.before, entry.after
    if not before:
        return ""
    if not after:
        return "Removed"
    if before["enabled"] and not after["enabled"]:
        return "Turned off"
    return "Set to monitor only" if (before["mode"], after["mode"]) == (Mode.ENFORCE, Mode.MONITOR) else ""


def _limit_off(entry: AuditEntry) -> Finding:
    return Finding(entry.at, entry.entity_name, _loosening(entry), actor=entry.actor)
