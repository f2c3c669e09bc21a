"""Usage over whole days: the summed days, plus the end of the ledger that the job has yet to reach.

Nothing here checks a permission.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from operator import add
from typing import Any, NamedTuple, TypeVar

from django.db.models import F, Q, QuerySet, Sum, Value
from django.db.models.lookups import In
from django.utils.functional import cached_property

from apps.counters.counter import Window
from apps.limits.matrix import Period, Scope
from apps.limits.meter import Meter
from apps.limits.rules import Subject
from apps.runs.models import LedgerEntry
from apps.usage.grouping import creation_number, day_number, days_of, grouped, midnight
from apps.usage.models import (
    DIMENSION_OF,
    GRAINS,
    MEASURES,
    MODEL,
    MODEL_NAME,
    NAME_GRAINS,
    PROJECT,
    WORKFLOW,
    Cursor,
    DailyUsage,
    ModelNameUsage,
)
from apps.workspaces.locks import first_id

T = TypeVar("T")
# The values that each dimension is confined to.
Place = Mapping[str, Collection[Any]]
# A subject, a measure, and the ledger position after which it is counted: 0 for all of it.
Counter = tuple[Subject, str, int]
DAY = "day"
_CLOCK_ERROR = timedelta(days=1)  # by which a later entry may have an earlier time


class Amounts(NamedTuple):
    tokens: int = 0
    executions: int = 0
    cost: int = 0
    estimated_cost: int = 0  # a part of `cost`

    def of(self, kind: str) -> int:
        return int(getattr(self, kind))

    def plus(self, other: Iterable[int]) -> "Amounts":
        return Amounts(*map(add, self, other))


def current_window(meter: Meter, period: str = Period.MONTH) -> Window:
    return meter.configuration.calendar.window(period, meter.now)


def today(meter: Meter) -> date:
    return date.fromisoformat(current_window(meter, Period.DAY).label)


def between(meter: Meter, first: date, last: date) -> Window:
    """Both days are included."""
    calendar = meter.configuration.calendar
    return Window(midnight(calendar, first), midnight(calendar, last + timedelta(days=1)), first.isoformat())


def last_days(meter: Meter, number: int) -> Window:
    """Today, and the days before it."""
    return between(meter, today(meter) - timedelta(days=number - 1), today(meter))


def place_of(subject: Subject | None) -> dict[str, list[int]]:
    if subject is None or subject.scope == Scope.WORKSPACE:
        return {}
    in_project = {PROJECT: [subject.project_id]} if subject.project_id else {}
    return in_project | {DIMENSION_OF[subject.scope]: [subject.id]}


def inside(place: Place) -> Q:
    return Q(**{f"{dimension}__in": values for dimension, values in place.items()})


def unindexed(place: Place) -> Q:
    """As `inside`, where another condition has the better index. Adding 0 keeps the database from these columns'."""
    return Q(*(In(F(dimension) + 0, list(ids)) for dimension, ids in place.items()))


class Summary:
    """A window's usage, as of one position of the job. Get one from `summed`."""

    def __init__(self, meter: Meter, window: Window, rolled_to: int | None, unnamed_to: int = 0) -> None:
        self.workspace_id, self.window, self.rolled_to = meter.configuration.workspace_id, window, rolled_to
        self.unnamed_to = unnamed_to
        self.starts = days_of(meter.configuration.calendar, window)
        self.days = list(self.starts)
        if self.starts[self.days[0]] != window.start:
            raise ValueError("A window is whole days in the workspace's timezone.")

    def tail(self) -> QuerySet[LedgerEntry]:
        """The entries that the job has yet to reach. If it has not begun, those since the window's start."""
        if self.rolled_to:
            return LedgerEntry.objects.filter(pk__gt=self.rolled_to, pk__lt=first_id(self.workspace_id + 1))
        return LedgerEntry.objects.filter(workspace_id=self.workspace_id, counted_at__gte=self.window.start)

    @cached_property
    def _unnamed(self) -> list[QuerySet[LedgerEntry]]:
        """The entries from before an upgrade that the job has yet to sum by name, if the window may have any."""
        if not self.unnamed_to:
            return []
        entries = LedgerEntry.objects.filter(pk__gt=first_id(self.workspace_id), pk__lte=self.unnamed_to)
        latest = entries.order_by("-pk").values_list("recorded_at", flat=True).first()
        if latest is None or latest + _CLOCK_ERROR < self.window.start:
            return []
        return [entries.filter(workspace_id=self.workspace_id, counted_at__lt=latest + _CLOCK_ERROR)]

    def rolled(self, dimensions: Collection[str], place: Place) -> QuerySet[Any]:
        """The rows of the coarsest grain that has these dimensions."""
        table, grains = (ModelNameUsage, NAME_GRAINS) if MODEL_NAME in dimensions else (DailyUsage, GRAINS)
        grain = next(index for index, kept in enumerate(grains) if set(dimensions) <= {DAY, *kept})
        # A list of days, not a range, lets the index be searched by grain and subject as well.
        days = self.days if self.rolled_to else []
        rows = table.objects.filter(workspace_id=self.workspace_id, day__in=days, grain=grain)
        if WORKFLOW in place and len(place.get(PROJECT, ())) > 1:
            # Or SQLite would search the index for every pair of a project and a workflow.
            others = {dimension: values for dimension, values in place.items() if dimension != WORKFLOW}
            return rows.filter(inside(others), unindexed({WORKFLOW: place[WORKFLOW]}))
        return rows.filter(inside(place))

    def unrolled(self, by: Sequence[Any], where: Q, measures: Sequence[str] = MEASURES) -> list[list[Any]]:
        """The tail's sums in the window: the values of `by`, and then the measures."""
        return self._grouped(self.tail(), by, where, measures)

    def _grouped(
        self, entries: QuerySet[LedgerEntry], by: Sequence[Any], where: Q, measures: Sequence[str] = MEASURES
    ) -> list[list[Any]]:
        entries = entries.filter(where, counted_at__gte=self.window.start, counted_at__lt=self.window.end)
        keys = [day_number(self.starts) if name == DAY else name for name in by]
        groups = [list(group) for group in grouped(entries, keys, measures)]
        if DAY in by:
            for group in groups:
                group[by.index(DAY)] = self.days[group[by.index(DAY)]]
        return groups

    def sums(self, by: Sequence[str], place: Place, counts_after: int = 0) -> dict[tuple[Any, ...], Amounts]:
        """By the day, by dimensions, or by both. Where nothing was used, it gives zeros."""
        dimensions = {*by, *place}
        rolled = self.rolled(dimensions, place)
        if counts_after:
            rolled = rolled.filter(counts_after__gte=counts_after)
        groups: list[Sequence[Any]] = list(rolled.values_list(*by).annotate(*(Sum(name) for name in MEASURES)))
        where = inside(place)
        if 0 in place.get(MODEL, ()):  # which is null in the ledger
            where |= inside({name: values for name, values in place.items() if name != MODEL}) & Q(llm_model=None)
        groups += self.unrolled(by, where & Q(position__gt=counts_after))
        for entries in self._unnamed if MODEL_NAME in dimensions else ():
            groups += self._grouped(entries, by, where)
        sums: dict[tuple[Any, ...], Amounts] = defaultdict(Amounts)
        for group in groups:
            key = tuple(group[: len(by)])
            sums[key] = sums[key].plus(group[len(by) :])
        return sums

    def series(self, place: Place, counts_after: int = 0) -> dict[date, Amounts]:
        """Every day, in order."""
        sums = self.sums([DAY], place, counts_after)
        return {day: sums[day,] for day in self.days}

    def histories(self, counters: Collection[Counter]) -> dict[Counter, list[int]]:
        """Each one's days in order, in the same two queries for any number of them."""
        if not counters:
            return {}
        histories = {counter: [0] * len(self.days) for counter in counters}
        measures = sorted({measure for _, measure, _ in counters})
        places: dict[Scope, dict[str, set[int]]] = {subject.scope: defaultdict(set) for subject, _, _ in counters}
        kept_for = defaultdict(list)
        for (subject, measure, counts_after), history in histories.items():
            kept_for[subject.scope, subject.id].append((measures.index(measure), counts_after, history))
            for dimension, ids in place_of(subject).items():
                places[subject.scope][dimension].update(ids)
        number_of = {day: number for number, day in enumerate(self.days)}

        def note(scope: Scope, subject_id: int, day: date, after: int, *amounts: int) -> None:
            for measure, counts_after, history in kept_for.get((scope, subject_id), ()):
                if after >= counts_after:
                    history[number_of[day]] += amounts[measure]

        id_in = {scope: DIMENSION_OF.get(scope, "workspace_id") for scope in places}
        first, *others = (
            self.rolled(place.keys(), place).values_list(
                Value(scope.value), id_in[scope], DAY, "counts_after", *measures
            )
            for scope, place in places.items()
        )
        for row in first.union(*others, all=True):
            note(*row)
        creations = sorted({0, *(after for _, _, after in counters)})
        for day, creation, *values in self.unrolled([DAY, creation_number(creations), *id_in.values()], Q(), measures):
            for scope, subject_id in zip(id_in, values, strict=False):
                note(scope, subject_id, day, creations[creation], *values[len(id_in) :])
        return histories


def summed(meter: Meter, window: Window, read: Callable[[Summary], T]) -> T:
    """Reads again if the job moved in the meantime, which inside a `snapshot` it cannot."""
    configuration = meter.configuration
    cursor = Cursor.objects.filter(pk=configuration.workspace_id, timezone=configuration.calendar.zone.key)
    positions = cursor.values_list("last_id", "unnamed_to")
    while True:
        position = positions.first()
        result = read(Summary(meter, window, *position) if position else Summary(meter, window, None))
        if position == positions.first():
            return result
