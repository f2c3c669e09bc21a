"""Where each period limit is heading."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

from apps.limits.matrix import Period
from apps.limits.meter import Meter
from apps.limits.rules import Standing
from apps.usage import projection
from apps.usage.grouping import days_of
from apps.usage.sums import current_window, last_days, summed


class Forecast(NamedTuple):
    standing: Standing
    # What it will have used when its window ends, if nothing is refused. None with too little history.
    expected: int | None = None
    # In the workspace's timezone. None if it is not expected to fill, and if it is full already.
    fills_on: date | None = None

    @property
    def percent(self) -> int | None:
        maximum = self.standing.cap.maximum
        return self.expected * 100 // maximum if self.expected is not None and maximum else None


def forecasts(meter: Meter, standings: Iterable[Standing]) -> dict[int | None, Forecast]:
    """By limit id, for the period limits whose usage is known, in four queries. It checks no permission."""
    known = [standing for standing in standings if standing.cap.has_window and standing.used is not None]
    if not known:
        return {}
    window = last_days(meter, projection.HISTORY_DAYS + 1)
    days = summed(
        meter, window, lambda summary: summary.histories({(each.cap.subject, each.cap.kind, 0) for each in known})
    )
    calendar, today = meter.configuration.calendar, current_window(meter, Period.DAY)
    part_left = (today.end - meter.now) / (today.end - today.start)
    days_left = {
        period: list(days_of(calendar, today._replace(end=current_window(meter, period).end)))
        for period in {standing.cap.period for standing in known}
    }
    return {
        cap.id: _forecast(standing, days[cap.subject, cap.kind, 0], days_left[cap.period], part_left)
        for standing in known
        for cap in [standing.cap]
    }


def _forecast(standing: Standing, history: Sequence[int], days_left: Sequence[date], part_left: float) -> Forecast:
    """The history ends with today, and the days left begin with it."""
    outlook = projection.outlook(history[:-1])
    if outlook is None:
        return Forecast(standing)
    coming = [outlook.on(ahead) for ahead in range(len(days_left))]
    coming[0] = projection.rest_of_today(coming[0], history[-1], part_left)
    added, expected, fills_on = 0.0, 0, None
    for day, amount in zip(days_left, coming, strict=True):
        added += amount
        expected = (standing.used or 0) + round(added)
        if fills_on is None and not standing.is_full and Standing(standing.cap, expected).is_full:
            fills_on = day
    return Forecast(standing, expected, fills_on)
