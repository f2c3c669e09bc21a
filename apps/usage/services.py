"""Follows each workspace's ledger into its days. It never takes the workspace's lock."""

import time
from bisect import bisect_left
from collections import defaultdict, deque
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, Max, Min, Q

from apps.core.tables import Table
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.models import Limit
from apps.limits.windows import Calendar
from apps.runs.models import LedgerEntry
from apps.usage.grouping import LEDGER_MEASURES, day_starts, last_passed
from apps.usage.models import DIMENSIONS, GRAINS, KEY, MEASURES, Cursor, DailyUsage
from apps.workspaces.locks import first_id, peek
from apps.workspaces.models import Workspace

# Each step's write is kept short, because on SQLite decisions wait for it.
IDS_PER_STEP = 50_000
_CLEARED_PER_STEP = timedelta(days=3)

_table = Table(DailyUsage)
_ADDING = f"ON CONFLICT ({', '.join(KEY)}) DO UPDATE SET " + ", ".join(
    f"{name} = {DailyUsage._meta.db_table}.{name} + excluded.{name}" for name in MEASURES
)


def roll_up(seconds: float = float("inf")) -> None:
    """Brings the workspaces up to date, a step of each in turn, until the time is up."""
    deadline = time.monotonic() + seconds
    up_to_date = Q(usage_cursor__timezone=F("timezone"), usage_cursor__last_id=F("lock__last_id"))
    # In random order, so that the same ones are not always left for next time.
    behind = deque(Workspace.objects.exclude(up_to_date).order_by("?").values_list("pk", flat=True))
    while behind and time.monotonic() < deadline:
        workspace_id = behind.popleft()
        if step(workspace_id):
            behind.append(workspace_id)


def step(workspace_id: int) -> bool:
    """Returns whether there is more to do. Any number of workers may call it at once."""
    workspace = Workspace.objects.get(pk=workspace_id)
    cursor, _ = Cursor.objects.get_or_create(workspace=workspace)
    if cursor.timezone != workspace.timezone:
        _start_over(workspace)
        return True

    # Ids are given out under the lock, so every entry and limit up to this one has been committed.
    newest = peek(workspace_id).last_id
    last_id = min(newest, cursor.last_id + IDS_PER_STEP)
    rows = _sum_entries(workspace, cursor.last_id, last_id)
    with transaction.atomic():
        unmoved = Cursor.objects.filter(pk=workspace_id, timezone=cursor.timezone, last_id=cursor.last_id)
        if unmoved.update(last_id=last_id):
            _table.insert(rows, _ADDING)
    return last_id < newest


@transaction.atomic
def _start_over(workspace: Workspace) -> None:
    """Clears some of the days that were cut in another timezone and, once none is left, rewinds the cursor."""
    cursor = Cursor.objects.select_for_update().get(pk=workspace.pk)
    if cursor.timezone == workspace.timezone:
        return
    days = DailyUsage.objects.filter(workspace=workspace)
    if oldest := days.order_by("day").values_list("day", flat=True).first():
        days.filter(day__lt=oldest + _CLEARED_PER_STEP).delete()
    cursor.timezone = "" if oldest else workspace.timezone
    cursor.last_id = first_id(workspace.pk)
    cursor.save()


def _sum_entries(workspace: Workspace, after_id: int, last_id: int) -> list[DailyUsage]:
    entries = LedgerEntry.objects.filter(pk__gt=after_id, pk__lte=last_id)
    span = entries.aggregate(first=Min("counted_at"), last=Max("counted_at"), position=Min("position"))
    if span["first"] is None:
        return []
    starts = day_starts(Calendar(workspace.timezone, workspace.week_start), span["first"], span["last"])
    limits = Limit.objects.filter(workspace=workspace, period__in=CALENDAR_PERIODS, counts_after__lt=last_id)
    creations = sorted({0, *limits.values_list("counts_after", flat=True)})
    creations = creations[bisect_left(creations, span["position"]) - 1 :]
    groups = entries.values_list(
        last_passed("counted_at__gte", list(starts.values())), last_passed("position__gt", creations), *DIMENSIONS
    )

    days = list(starts)
    sums: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0])
    for day, creation, *ids, tokens, executions in groups.annotate(**LEDGER_MEASURES):
        for grain, kept in enumerate(GRAINS):
            place = [
                pk if pk and name in kept else "" if name == "step" else 0
                for name, pk in zip(DIMENSIONS, ids, strict=True)
            ]
            amounts = sums[workspace.pk, days[day], grain, *place, creations[creation]]
            amounts[0] += tokens
            amounts[1] += executions
    return [_table.new(**dict(zip(KEY + MEASURES, (*key, *amounts), strict=True))) for key, amounts in sums.items()]
