"""Usage over time: the summed days, plus the end of the ledger that the job has yet to reach."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.db.models import Q, Sum

from apps.limits.matrix import Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Subject
from apps.limits.selectors import may_read, readable_cap
from apps.limits.windows import Window
from apps.llm_models.models import LlmModel
from apps.runs.models import LedgerEntry
from apps.usage.grouping import LEDGER_MEASURES, day_starts, last_passed
from apps.usage.models import GRAINS, MEASURES, MODEL, PROJECT, WORKFLOW, Cursor, DailyUsage
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.permissions import Permission

NO_MODEL = "No matching model"
_DAY = "day"
_DIMENSION_OF = {Scope.PROJECT: PROJECT, Scope.WORKFLOW: WORKFLOW, Scope.MODEL: MODEL}
_INSTANT = timedelta(microseconds=1)


class Share(NamedTuple):
    """What one project, workflow or model used. Names that resolve to no model have no id or path."""

    id: int | None
    name: str
    path: str | None
    tokens: int
    executions: int  # 0 for a model


class Day(NamedTuple):
    day: date
    tokens: int
    executions: int


def current_window(reading: Reading, period: str = Period.MONTH) -> Window:
    return reading.configuration.calendar.window(period, reading.now)


def last_days(reading: Reading, number: int) -> Window:
    """Today, and the days before it."""
    calendar = reading.configuration.calendar
    first = today = current_window(reading, Period.DAY)
    for _ in range(number - 1):
        first = calendar.window(Period.DAY, first.start - _INSTANT)
    return first._replace(end=today.end)


def totals(access: Access, reading: Reading, window: Window, by: Scope, within: Subject | None = None) -> list[Share]:
    """Most tokens first, from the projects that the actor may read. Deleted subjects keep their share."""
    access.require_anywhere(Permission.LIMIT_READ)
    place = _place(within)
    if not access.has(Permission.LIMIT_READ):
        candidates = place.get(PROJECT, access.on_projects)
        place[PROJECT] = [pk for pk in candidates if access.has(Permission.LIMIT_READ, pk)]
    sums = _sum(reading, window, _DIMENSION_OF[by], place)

    if by == Scope.MODEL:
        names = {pk: named for pk, *named in LlmModel.objects.filter(pk__in=sums).values_list("pk", "name", "slug")}
        shares = [Share(pk or None, *names.get(pk, (NO_MODEL, None)), tokens, 0) for pk, (tokens, _) in sums.items()]
    else:
        # Read again, for a subject that was created and used since the reading.
        configuration = Reading(access.workspace_id).configuration
        subjects = [configuration.subject(by, pk) for pk in sums]
        shares = [Share(subject.id, subject.name, subject.path, *sums[subject.id]) for subject in subjects]
    used = [share for share in shares if share.tokens or share.executions]
    return sorted(used, key=lambda share: (-share.tokens, -share.executions, share.name))


def daily(access: Access, reading: Reading, window: Window, subject: Subject) -> list[Day]:
    """Every day of the window, in order."""
    if not may_read(access, subject):
        access.require(Permission.LIMIT_READ, subject.project_id)
    return _series(reading, window, subject)


def daily_for_limit(access: Access, reading: Reading, window: Window, cap: Cap) -> list[tuple[date, int]]:
    """What a period limit counted on each day. Over its current window, this adds up to its `used`."""
    if cap.id is None or not cap.has_window:
        return []
    readable_cap(access, reading.configuration, cap.id)
    series = _series(reading, window, cap.subject, cap.counts_after)
    return [(day.day, day.tokens if cap.kind == Kind.TOKENS else day.executions) for day in series]


def _series(reading: Reading, window: Window, subject: Subject, counts_after: int = 0) -> list[Day]:
    sums = _sum(reading, window, _DAY, _place(subject), counts_after)
    days = day_starts(reading.configuration.calendar, window.start, window.end - _INSTANT)
    return [Day(day, *sums[day]) for day in days]


def _place(subject: Subject | None) -> dict[str, list[int]]:
    """The ids that each dimension is confined to."""
    if subject is None or subject.scope == Scope.WORKSPACE:
        return {}
    in_project = {PROJECT: [subject.project_id]} if subject.project_id else {}
    return in_project | {_DIMENSION_OF[subject.scope]: [subject.id]}


def _sum(
    reading: Reading, window: Window, by: str, place: Mapping[str, list[int]], counts_after: int = 0
) -> dict[Any, tuple[int, int]]:
    """Tokens and executions by day or by a dimension."""
    workspace_id, calendar = reading.configuration.workspace_id, reading.configuration.calendar
    if any(calendar.window(Period.DAY, edge).start != edge for edge in (window.start, window.end)):
        raise ValueError("A window is whole days in the workspace's timezone.")
    starts = day_starts(calendar, window.start, window.end - _INSTANT)
    days = list(starts)
    here = Q(**{f"{dimension}__in": ids for dimension, ids in place.items()})

    grain = next(index for index, kept in enumerate(GRAINS) if {by, *place} <= {_DAY, *kept})
    # A list of days, not a range, lets the index be searched by grain and subject as well.
    rolled = DailyUsage.objects.filter(
        here, workspace_id=workspace_id, day__in=days, grain=grain, counts_after__gte=counts_after
    )
    cursor = Cursor.objects.filter(pk=workspace_id, timezone=calendar.zone.key).values_list("last_id", flat=True)
    while True:
        rolled_to = cursor.first()
        groups = list(rolled.values_list(by).annotate(*map(Sum, MEASURES))) if rolled_to else []
        if rolled_to == cursor.first():  # or the job moved in between
            break

    entries = LedgerEntry.objects.filter(
        here,
        Q(pk__gt=rolled_to, pk__lt=first_id(workspace_id + 1)) if rolled_to else Q(workspace_id=workspace_id),
        counted_at__gte=window.start,
        counted_at__lt=window.end,
        position__gt=counts_after,
    )
    key = last_passed("counted_at__gte", list(starts.values())) if by == _DAY else by
    for group, *amounts in entries.values_list(key).annotate(**LEDGER_MEASURES):
        groups.append((days[group] if by == _DAY else group or 0, *amounts))

    sums: dict[Any, tuple[int, int]] = defaultdict(lambda: (0, 0))
    for group, tokens, executions in groups:
        sums[group] = (sums[group][0] + tokens, sums[group][1] + executions)
    return sums
