"""Follows each workspace's ledger into its days. It never takes the workspace's lock."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from operator import add, itemgetter
from typing import Any

from django.db import connection, transaction
from django.db.models import F, Max, Min, Model, Q, QuerySet
from django.dispatch import receiver

from apps.core.tables import Table, overwriting
from apps.counters.counter import Window
from apps.limits.matrix import CALENDAR_PERIODS, Scope
from apps.limits.models import Limit
from apps.limits.windows import INSTANT, Calendar
from apps.llm_models.models import LlmModel
from apps.runs.models import LedgerEntry, Run
from apps.runs.redating import entries_moved
from apps.usage.grouping import BLOCK_NUMBER, creation_number, day_number, days_of, grouped
from apps.usage.models import (
    BLOCK_KEY,
    BLOCK_MEASURES,
    DIMENSIONS,
    GRAINS,
    KEY,
    MEASURES,
    MODEL,
    NAME_DIMENSIONS,
    NAME_GRAINS,
    NAME_KEY,
    PROJECT,
    WORKFLOW,
    BlockUsage,
    Cursor,
    DailyUsage,
    ModelNameUsage,
    ModelUse,
    RunCost,
    SilentRun,
)
from apps.workspaces.locks import first_id, peek
from apps.workspaces.models import Workspace

# Each step's write is kept short, because on SQLite decisions wait for it.
IDS_PER_STEP = 25_000
_CLEARED_PER_STEP = timedelta(days=3)
_LEFT_OUT = (0, 0, 0, "")  # stands for each of the DIMENSIONS at a grain without it
_SCOPES = (Scope.WORKSPACE.value, Scope.PROJECT.value, Scope.WORKFLOW.value, Scope.MODEL.value)
_SUMMED = tuple(dict.fromkeys(MEASURES + BLOCK_MEASURES))


class _Sums:
    """Amounts on their way to being added to a table's rows."""

    def __init__(self, model: type[Model], key: Sequence[str], measures: Sequence[str]) -> None:
        self._model, self._key, self._measures = model, key, measures
        self.rows: dict[tuple[Any, ...], Sequence[int]] = {}

    def add(self, key: tuple[Any, ...], amounts: Sequence[int]) -> None:
        """The amounts are those of `_SUMMED`."""
        earlier = self.rows.get(key)
        self.rows[key] = list(map(add, earlier, amounts)) if earlier else amounts

    def at_each_grain(self, workspace_id: int, grains: Sequence[Sequence[str]]) -> "_Sums":
        """From rows whose keys are a day, the DIMENSIONS, and one more value that every grain keeps."""
        sums, width = _Sums(self._model, self._key, self._measures), len(DIMENSIONS)
        # For each grain, picks its place out of the dimensions followed by `_LEFT_OUT`.
        places = [
            itemgetter(*(index if name in kept else index + width for index, name in enumerate(DIMENSIONS)))
            for kept in grains
        ]
        for (day, *values, last), total in self.rows.items():
            values += _LEFT_OUT
            for grain, place_in in enumerate(places):
                sums.add((workspace_id, day, grain, *place_in(values), last), total)
        return sums

    def save(self) -> None:
        table, rows = Table(self._model), []
        for key, amounts in self.rows.items():
            summed = {name: amount for name, amount in zip(_SUMMED, amounts, strict=True) if name in self._measures}
            rows.append(table.new(**dict(zip(self._key, key, strict=True)), **summed))
        adding = (f"{name} = {self._model._meta.db_table}.{name} + excluded.{name}" for name in self._measures)
        table.insert(rows, f"ON CONFLICT ({', '.join(self._key)}) DO UPDATE SET {', '.join(adding)}")


def roll_up(seconds: float = float("inf")) -> None:
    """Brings the workspaces up to date, round-robin, until the time is up."""
    deadline = time.monotonic() + seconds
    up_to_date = Q(
        usage_cursor__timezone=F("timezone"), usage_cursor__last_id=F("lock__last_id"), usage_cursor__unnamed_to=0
    )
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
    # A restore leaves a gap of billions of ids, so the step begins at the next entry.
    ahead = LedgerEntry.objects.filter(pk__gt=cursor.last_id, pk__lte=newest).order_by("pk")
    last_id = min(newest, (ahead.values_list("pk", flat=True).first() or newest) - 1 + IDS_PER_STEP)
    entries = LedgerEntry.objects.filter(pk__gt=cursor.last_id, pk__lte=last_id)
    sums = _sum_entries(workspace, entries, last_id)
    with transaction.atomic():
        unmoved = Cursor.objects.filter(pk=workspace_id, timezone=cursor.timezone, last_id=cursor.last_id)
        if unmoved.update(last_id=last_id) and sums:
            for each in sums:
                each.save()
            _note_runs(workspace, entries)
    return last_id < newest or _backfill_names(workspace, cursor)


def _backfill_names(workspace: Workspace, cursor: Cursor) -> bool:
    """Goes back through what was summed before names were, so that the latest months are the first to be quick."""
    if not cursor.unnamed_to:
        return False
    after = max(cursor.unnamed_to - IDS_PER_STEP, first_id(workspace.pk))
    entries = LedgerEntry.objects.filter(pk__gt=after, pk__lte=cursor.unnamed_to)
    named = _Sums(ModelNameUsage, NAME_KEY, MEASURES)
    if starts := _days_of_entries(workspace, entries):
        days = list(starts)
        for day, *values in grouped(entries, [day_number(starts), *NAME_DIMENSIONS], _SUMMED):
            named.add((days[day], *values[: len(NAME_DIMENSIONS)]), values[len(NAME_DIMENSIONS) :])
    sums, is_done = named.at_each_grain(workspace.pk, NAME_GRAINS), after == first_id(workspace.pk)
    with transaction.atomic():
        unmoved = Cursor.objects.filter(pk=workspace.pk, timezone=cursor.timezone, unnamed_to=cursor.unnamed_to)
        if unmoved.update(unnamed_to=0 if is_done else after):
            sums.save()
    return not is_done


@receiver(entries_moved)
def _sum_again(workspace_id: int, **_: Any) -> None:
    """With no timezone, readers go to the ledger and the next step starts over."""
    Cursor.objects.filter(pk=workspace_id).update(timezone="")


@transaction.atomic
def _start_over(workspace: Workspace) -> None:
    """Clears some of the days that were cut in another timezone and, once none is left, rewinds the cursor."""
    cursor = Cursor.objects.select_for_update().get(pk=workspace.pk)
    if cursor.timezone == workspace.timezone:
        return
    days = DailyUsage.objects.filter(workspace=workspace)
    if oldest := days.order_by("day").values_list("day", flat=True).first():
        for table in (DailyUsage, ModelNameUsage, BlockUsage):
            table.objects.filter(workspace=workspace, day__lt=oldest + _CLEARED_PER_STEP).delete()
    cursor.timezone = "" if oldest else workspace.timezone
    cursor.last_id, cursor.unnamed_to = first_id(workspace.pk), 0
    cursor.save()


def _days_of_entries(workspace: Workspace, entries: QuerySet[LedgerEntry]) -> dict[date, datetime]:
    span = entries.aggregate(first=Min("counted_at"), last=Max("counted_at"))
    if span["first"] is None:
        return {}
    calendar = Calendar(workspace.timezone, workspace.week_start)
    return days_of(calendar, Window(span["first"], span["last"] + INSTANT, ""))


def _sum_entries(workspace: Workspace, entries: QuerySet[LedgerEntry], last_id: int) -> list[_Sums]:
    if not (starts := _days_of_entries(workspace, entries)):
        return []
    limits = Limit.objects.filter(workspace=workspace, period__in=CALENDAR_PERIODS, counts_after__lt=last_id)
    creations = sorted({0, *limits.values_list("counts_after", flat=True)})
    creations = creations[bisect_left(creations, entries.aggregate(first=Min("position"))["first"]) - 1 :]
    keys = day_number(starts), creation_number(creations)

    days = list(starts)
    daily, named = _Sums(DailyUsage, KEY, MEASURES), _Sums(ModelNameUsage, NAME_KEY, MEASURES)
    blocks = _Sums(BlockUsage, BLOCK_KEY, BLOCK_MEASURES)
    for day, creation, block, project, workflow, model, step, name, *amounts in grouped(
        entries, [*keys, BLOCK_NUMBER, *NAME_DIMENSIONS], _SUMMED
    ):
        daily.add((days[day], project, workflow, model, step, creations[creation]), amounts)
        named.add((days[day], project, workflow, model, step, name), amounts)
        for scope, subject_id in zip(_SCOPES, (workspace.pk, project, workflow, model), strict=True):
            if subject_id:
                blocks.add((workspace.pk, scope, subject_id, days[day], block), amounts)
    return [daily.at_each_grain(workspace.pk, GRAINS), named.at_each_grain(workspace.pk, NAME_GRAINS), blocks]


def _note_runs(workspace: Workspace, entries: QuerySet[LedgerEntry]) -> None:
    """None of this depends on the timezone, and noting the whole ledger again comes to the same."""
    runs = Run.objects.filter(pk__in=entries.exclude(cost=0, tokens=0).values("run_id"))
    columns = ("id", "workspace_id", PROJECT, WORKFLOW, "created_at", "cost", "tokens")
    _copy(runs.values_list(*columns), RunCost, columns, overwriting("cost", "tokens"))

    started = entries.filter(kind=LedgerEntry.Kind.EXECUTION).values_list("run_id", "workspace_id")
    _copy(started, SilentRun, ("id", "workspace_id"), "ON CONFLICT (id) DO NOTHING")
    SilentRun.objects.filter(pk__in=entries.exclude(kind=LedgerEntry.Kind.EXECUTION).values("run_id")).delete()

    uses = entries.filter(llm_model__in=LlmModel.objects.filter(workspace=workspace), tokens__gt=0)
    key = ("run_id", MODEL, "workspace_id")
    _copy(
        uses.values_list(*key).annotate(first=Min("id"), last=Max("id")),
        ModelUse,
        (*key, "first_id", "last_id"),
        f"ON CONFLICT ({MODEL}, run_id) DO UPDATE SET last_id = excluded.last_id "
        f"WHERE excluded.last_id > {ModelUse._meta.db_table}.last_id",
    )


def _copy(rows: QuerySet[Any, Any], into: type[Model], columns: Iterable[str], on_conflict: str) -> None:
    """The rows never leave the database."""
    select, parameters = rows.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {into._meta.db_table} ({', '.join(columns)}) {select} {on_conflict}", parameters)
