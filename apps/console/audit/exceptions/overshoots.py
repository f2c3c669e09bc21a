"""The recorded overshoots, with what caused each and what has become of it since."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from apps.limits.matrix import Mode
from apps.limits.models import Overshoot
from apps.runs.models import LedgerEntry


def listed(rows: QuerySet[Overshoot]) -> QuerySet[Any]:
    """Newest first."""
    return _with_later_entries(rows.filter(excess__gt=0)).order_by("-at", "-entry_id", "limit_id")


def cause_of(row: Overshoot, visible: QuerySet[Overshoot]) -> Overshoot:
    """The row itself or, if its call kept within its reservation, the one that took most of the reserved room."""
    if row.reserved is None or row.unreserved or row.mode == Mode.MONITOR:
        return row
    meanwhile = visible.filter(
        limit_id=row.limit_id, window=row.window, entry_id__gt=row.call_id or 0, entry_id__lt=row.entry_id
    )
    if not row.window:
        meanwhile = meanwhile.filter(run_id=row.run_id)
    candidates = (each for each in _with_later_entries(meanwhile).order_by("entry_id") if each.unreserved)
    return max(candidates, key=lambda each: each.unreserved, default=row)


def _with_later_entries(rows: QuerySet[Overshoot]) -> QuerySet[Any]:
    same_id = LedgerEntry.objects.filter(run_id=OuterRef("run_id"), report_id=OuterRef("report_id"))
    report = same_id.filter(kind=LedgerEntry.Kind.REPORT)
    return rows.annotate(
        voided=Exists(same_id.filter(kind=LedgerEntry.Kind.VOID)),
        corrected=Exists(same_id.filter(kind=LedgerEntry.Kind.CORRECTION)),
        reported_tokens=Subquery(report.values("tokens")),
        reported_cost=Subquery(report.values("cost")),
    )
