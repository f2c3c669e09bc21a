"""A maximum to start from, out of the subject's own history."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from apps.core.money import CENT
from apps.limits.matrix import Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Subject, figure, largest
from apps.runs.models import Run, RunStatus
from apps.usage import projection
from apps.usage.grouping import days_of, windows_in
from apps.usage.models import DIMENSION_OF
from apps.usage.sums import last_days, place_of, summed
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_HEADROOM_PERCENT = 20
_DAYS = {Period.DAY: 90, Period.WEEK: 91, Period.MONTH: 124}
_LONGEST = {Period.DAY: 1, Period.WEEK: 7, Period.MONTH: 31}
_FEWEST_RUNS, _MOST_RUNS = 20, 2000


class Suggestion(NamedTuple):
    maximum: int
    how: str


def suggest(access: Access, reading: Reading, subject: Subject, kind: Kind, period: Period) -> Suggestion | None:
    """None if there is too little history."""
    access.require(Permission.LIMIT_READ, subject.project_id)
    found = _from_runs(subject, kind) if period == Period.RUN else _from_windows(reading, subject, kind, period)
    if found is None or found[0] <= 0:
        return None
    basis, words = found
    maximum = max(_round_up(-(-basis * (100 + _HEADROOM_PERCENT) // 100)), CENT if kind == Kind.COST else 1)
    how = f"{words} {figure(kind, basis)}. This is {_HEADROOM_PERCENT}% more, rounded up."
    return Suggestion(min(maximum, largest(kind)), how)


def _from_runs(subject: Subject, kind: Kind) -> tuple[int, str] | None:
    """Completed ones, since a run that was stopped says nothing of what the work takes."""
    field = "workspace_id" if subject.scope == Scope.WORKSPACE else DIMENSION_OF[subject.scope]
    runs = Run.objects.filter(**{field: subject.id}, status=RunStatus.COMPLETED, supervisor=False)
    amounts = list(runs.order_by("-pk").values_list(kind, flat=True)[:_MOST_RUNS])
    if len(amounts) < _FEWEST_RUNS:
        return None
    return _percentile(amounts, 99), f"99% of the last {len(amounts):,} completed runs used at most"


def _from_windows(reading: Reading, subject: Subject, kind: Kind, period: Period) -> tuple[int, str] | None:
    """The busier of what whole windows have used, and what the next is forecast to."""
    calendar, span = reading.configuration.calendar, last_days(reading, _DAYS[period] + 1)
    series = summed(reading, span, lambda summary: summary.series(place_of(subject)))
    past = {day: amounts.of(kind) for day, amounts in list(series.items())[:-1]}
    outlook = projection.outlook(list(past.values()))
    if outlook is None:
        return None
    first_use = next(day for day, amount in past.items() if amount > 0)
    windows = (list(days_of(calendar, window)) for window in windows_in(calendar, period, span))
    used = [sum(past[day] for day in days) for days in windows if days[0] >= first_use and days[-1] in past]
    busy, ahead = _percentile(used, 95) if used else 0, round(sum(map(outlook.on, range(_LONGEST[period]))))
    if ahead > busy:
        return ahead, f"At the present pace, the coming {period} will use about"
    if busy < max(used, default=0):
        return busy, f"95% of the last {len(used)} {period}s used at most"
    return busy, f"The busiest of the last {len(used)} {period}s used" if len(used) > 1 else f"Last {period} used"


def _percentile(amounts: Sequence[int], percent: int) -> int:
    return sorted(amounts)[math.ceil(len(amounts) * percent / 100) - 1]


def _round_up(amount: int) -> int:
    """To two significant digits."""
    step: int = 10 ** max(len(str(amount)) - 2, 0)
    return -(-amount // step) * step
