"""Everything that happened outside the rules, from the projects whose audit trail the actor may read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.audit.selectors import find_entries
from apps.console.audit.exceptions import overshoots, wording
from apps.console.audit.exceptions.wording import CATEGORIES, Finding
from apps.core import money
from apps.counters.counter import Window
from apps.limits.matrix import SPENDING_KINDS, Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit, Overshoot
from apps.policies.models import EXCEEDED, Decision, ResolvedHold
from apps.prices.rules import Estimated
from apps.runs.models import LedgerEntry, Reason, Run, VoidedReport
from apps.usage import candidates
from apps.usage.models import PROJECT, WORKFLOW
from apps.usage.names import names_in
from apps.usage.selectors import where_held
from apps.usage.sums import DAY, Amounts, Summary, inside, summed, unindexed
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.permissions import Permission

# These can hold for most of a workspace's reports, so they are not listed one by one.
_SUMMED_BY_DAY = (Estimated.TOTAL_ONLY, Estimated.NO_PRICE)


@dataclass
class Category:
    """Its rows are read only when they are sliced or exported."""

    key: str
    rows: "Sequence[Any] | QuerySet[Any]"
    describe: Callable[[Any], Finding]

    def __post_init__(self) -> None:
        self.label, self.meaning = CATEGORIES[self.key]
        self.total = self.rows.count() if isinstance(self.rows, QuerySet) else len(self.rows)

    def __len__(self) -> int:
        return self.total

    def __getitem__(self, part: slice) -> list[Finding]:
        return [self.describe(row) for row in self.rows[part]]

    def __iter__(self) -> Iterator[Finding]:
        return map(self.describe, self.rows.iterator() if isinstance(self.rows, QuerySet) else self.rows)


class Exceptions:
    def __init__(self, access: Access, reading: Reading, span: Window) -> None:
        access.require_anywhere(Permission.AUDIT_READ)
        self._access, self._reading, self._span = access, reading, span
        self._workflows = names_in(reading.configuration, Scope.WORKFLOW)
        self._place = where_held(access, Permission.AUDIT_READ, {})
        self._from_id = candidates.id_at(access.workspace_id, span.start)
        audited = [model.entity_type for model in (Limit, VoidedReport, ResolvedHold)]
        # Sorted here, or the database would walk the whole trail for the sake of its order.
        changes = find_entries(access, since=span.start).filter(entity_type__in=audited)
        self._changes = sorted(changes, key=lambda entry: -entry.pk)
        self._voids = {
            (entry.values["run"], entry.values["report"]): entry
            for entry in reversed(self._changes)
            if entry.entity_type == VoidedReport.entity_type
        }

    def categories(self) -> list[Category]:
        found = [
            self._overshoots(),
            *summed(self._reading, self._span, self._from_sums),
            *self._unusual_runs(),
            *self._from_audit_trail(),
            self._estimates(),
            Category("unauthorized", self._decisions(Q(unauthorized=True)), wording.unauthorized),
            Category("exceeded", self._decisions(EXCEEDED), wording.exceeded),
        ]
        return sorted(found, key=lambda category: list(CATEGORIES).index(category.key))

    def _during(self, field: str) -> Q:
        return Q((f"{field}__gte", self._span.start), (f"{field}__lt", self._span.end))

    def _path(self, workflow_id: int) -> str:
        if workflow_id not in self._workflows:  # it is newer than the reading
            self._workflows = names_in(Reading(self._access.workspace_id).configuration, Scope.WORKFLOW)
        return self._workflows[workflow_id].path or ""

    def _runs(self) -> QuerySet[Run]:
        """Triggered in the span. Narrow it by ids or by a partial index, or it reads every one of them."""
        return Run.objects.filter(self._during("created_at"), unindexed(self._place)).order_by("-pk")

    def _indexed_runs(self, **condition: object) -> QuerySet[Run]:
        return self._runs().filter(workspace_id=self._access.workspace_id, pk__gte=self._from_id, **condition)

    def _unusual_runs(self) -> list[Category]:
        flags = ("unchecked", "revived", "supervisor")
        return [Category(flag, self._indexed_runs(**{flag: True}), self._run) for flag in flags]

    def _silent_runs(self, summary: Summary) -> Category:
        limits = Limit.objects.filter(workspace_id=self._access.workspace_id, kind__in=SPENDING_KINDS)
        covered = Q(scope=Scope.WORKSPACE) | Q(project=OuterRef("project")) | Q(workflow=OuterRef("workflow"))
        runs = self._runs().filter(
            ~Exists(LedgerEntry.objects.filter(run=OuterRef("pk"), report_id__isnull=False)),
            Exists(limits.filter(covered, counts_after__lt=OuterRef("start_position"))),
            ~Q(reason=Reason.STOPPED_BY_LIMIT),  # before its first call
            finished_at__isnull=False,
            pk__in=candidates.without_reports(summary, self._from_id),
        )
        return Category("silent", runs if limits.exists() else runs.none(), self._run)

    def _run(self, run: Run) -> Finding:
        path, status = self._path(run.workflow_id), run.get_status_display()
        return Finding(run.created_at, path, status, run.external_id, tokens=run.tokens, cost=run.cost)

    def _from_sums(self, summary: Summary) -> list[Category]:
        return [self._silent_runs(summary), self._estimated_costs(summary)]

    def _overshoots(self) -> Category:
        visible = Overshoot.objects.filter(self._access.rows_with(Permission.AUDIT_READ))
        rows = overshoots.listed(visible.filter(self._during("at")))

        def describe(row: Overshoot) -> Finding:
            cause = overshoots.cause_of(row, visible)
            return wording.overshoot(row, cause, self._voids.get((cause.run_external_id, cause.report_id)))

        return Category("overshoot", rows, describe)

    def _estimated_costs(self, summary: Summary) -> Category:
        projects = [pk for (pk,), amounts in summary.sums([PROJECT], self._place).items() if amounts.estimated_cost]
        days = [
            (summary.starts[day], workflow_id, amounts)
            for (day, workflow_id), amounts in summary.sums([DAY, WORKFLOW], {**self._place, PROJECT: projects}).items()
            if amounts.estimated_cost
        ]
        return Category("estimated_cost", sorted(days, reverse=True), self._estimated_cost)

    def _estimated_cost(self, row: tuple[datetime, int, Amounts]) -> Finding:
        day, workflow_id, amounts = row
        detail = f"Out of {money.show(amounts.cost)} on that day"
        return Finding(day, self._path(workflow_id), detail, cost=amounts.estimated_cost)

    def _estimates(self) -> Category:
        entries = LedgerEntry.objects.filter(self._during("counted_at"), workspace_id=self._access.workspace_id)
        reasons = [reason for reason in Estimated if reason not in _SUMMED_BY_DAY]
        # A union, so that each half can use an index of its own.
        ids = (
            entries.filter(kind=LedgerEntry.Kind.ESTIMATE)
            .values("pk")
            .union(entries.filter(kind=LedgerEntry.Kind.REPORT, cost_estimated__in=reasons).values("pk"), all=True)
        )
        same_id = LedgerEntry.objects.filter(run=OuterRef("run"), report_id=OuterRef("report_id"))
        rows = LedgerEntry.objects.filter(inside(self._place), pk__in=ids).annotate(
            corrected=Exists(same_id.filter(kind=LedgerEntry.Kind.CORRECTION)),
            voided=Exists(same_id.filter(kind=LedgerEntry.Kind.VOID)),
        )
        return Category("estimated", rows.select_related("run").order_by("-counted_at", "-pk"), self._estimate)

    def _estimate(self, entry: Any) -> Finding:
        is_estimate = entry.kind == LedgerEntry.Kind.ESTIMATE
        detail = f"{'Call' if is_estimate else 'Report'} {entry.report_id} to {entry.model_name}"
        if entry.corrected if is_estimate else entry.voided:
            detail += ", since taken back"
        if entry.cost_estimated:
            detail += f". {entry.get_cost_estimated_display()}."
        path = self._path(entry.workflow_id)
        void = self._voids.get((entry.run.external_id, entry.report_id))
        finding = Finding(entry.counted_at, path, detail, entry.run.external_id, tokens=entry.tokens, cost=entry.cost)
        return finding._replace(explanation=wording.since_voided(void)) if void else finding

    def _decisions(self, condition: Q) -> QuerySet[Decision]:
        """Decisions belong to no project."""
        workspace_id = self._access.workspace_id
        # The range of ids selects nothing more, but leads SQLite to the partial index.
        decisions = Decision.objects.filter(
            self._during("reported_at"), condition, workspace_id=workspace_id, pk__gt=first_id(workspace_id)
        )
        return decisions.order_by("-pk") if self._access.has(Permission.AUDIT_READ) else decisions.none()

    def _from_audit_trail(self) -> list[Category]:
        entries = [entry for entry in self._changes if self._span.start <= entry.at < self._span.end]
        voided, holds, limits = (
            [entry for entry in entries if entry.entity_type == model.entity_type]
            for model in (VoidedReport, ResolvedHold, Limit)
        )
        return [
            Category("voided", voided, wording.voided),
            Category("resolved_hold", holds, wording.resolved_hold),
            Category("limit_off", [entry for entry in limits if wording.loosening(entry)], wording.limit_off),
        ]
