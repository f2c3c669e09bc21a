"""Finds the few runs that are worth reading, from what the job has noted and the entries that it has yet to reach.

Each function gives ids that include all the runs that it names, so the caller checks each run itself.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from django.db.models import Q, QuerySet

from apps.limits.matrix import Kind
from apps.runs.models import LedgerEntry
from apps.usage.models import RunCost, SilentRun
from apps.usage.sums import Summary
from apps.workspaces.locks import first_id

_CONDITIONS_AT_ONCE = 100  # SQLite refuses an expression that is 1,000 deep


def id_at(workspace_id: int, moment: datetime) -> int:
    """Parts the runs and entries that came before the moment from those that came later."""
    earlier = LedgerEntry.objects.filter(workspace_id=workspace_id, counted_at__lt=moment)
    position = earlier.order_by("-counted_at", "-position").values_list("position", flat=True).first()
    return (position or first_id(workspace_id)) + 1


def without_reports(summary: Summary, from_id: int) -> QuerySet[Any]:
    """Runs that started, and have reported nothing."""
    noted = SilentRun.objects.filter(pk__gte=from_id, pk__lt=first_id(summary.workspace_id + 1))
    return noted.values("pk").union(summary.tail().filter(kind=LedgerEntry.Kind.EXECUTION).values("run_id"), all=True)


def using_more_than(summary: Summary, kind: Kind, amounts: Mapping[int, int]) -> Iterator[QuerySet[Any]]:
    """Runs of the summary's window that used more than their workflow's amount. One may come twice."""
    workflows = defaultdict(list)
    for workflow_id, amount in amounts.items():
        workflows[amount].append(workflow_id)
    conditions = (Q((f"{kind}__gt", amount), workflow_id__in=ids) for amount, ids in workflows.items())
    while some := list(islice(conditions, _CONDITIONS_AT_ONCE)):
        yield RunCost.objects.filter(Q(*some, _connector=Q.OR), created_at__gte=summary.window.start).values("pk")
    if amounts:
        yield summary.tail().filter(Q((f"{kind}__gt", 0))).values("run_id")
