"""What the coming days will use, judging by the past ones. Plain numbers in and out."""

from collections.abc import Sequence
from statistics import fmean, linear_regression
from typing import NamedTuple

WEEK = 7
HISTORY_DAYS = 8 * WEEK
FEWEST_DAYS = WEEK
_TREND_DAYS = 5 * WEEK
# A weekly pattern or a trend counts for nothing until its F statistic passes this, and for more the further it does.
_PATTERN_DOUBT = 2.0
_TREND_DOUBT = 4.0


class Outlook(NamedTuple):
    level: float  # an average day's usage, as of today
    slope: float  # what each day adds to that
    weekdays: Sequence[float]  # each one's usage as a multiple of the average, starting with today's

    def on(self, days_ahead: int) -> float:
        return max(self.level + self.slope * days_ahead, 0) * self.weekdays[days_ahead % WEEK]


def outlook(past: Sequence[int]) -> Outlook | None:
    """`past` is whole days, ending with yesterday. Those before the first use are no part of the history."""
    first_use = next((index for index, amount in enumerate(past) if amount > 0), len(past))
    past = past[first_use:][-HISTORY_DAYS:]
    if len(past) < FEWEST_DAYS:
        return None
    # Whole weeks, so that no weekday weighs more than another.
    days = dict(zip(range(-(len(past) // WEEK * WEEK), 0), past[len(past) % WEEK :], strict=True))
    weekdays = _weekly_pattern(days)
    level, slope = _trend({day: amount for day, amount in days.items() if day >= -_TREND_DAYS}, weekdays)
    return Outlook(level, slope, weekdays)


def rest_of_today(expected: float, used_today: int, part_left: float) -> float:
    """A job that runs each night has done its day's work by morning, and is not expected again."""
    return min(expected * part_left, max(expected - used_today, 0))


def _weekly_pattern(days: dict[int, int]) -> list[float]:
    mean, weeks = fmean(days.values()), len(days) // WEEK
    if mean <= 0:
        return [1.0] * WEEK
    means = [fmean(amount for day, amount in days.items() if day % WEEK == weekday) for weekday in range(WEEK)]
    trust = 1.0  # one week cannot tell a pattern from chance, and is taken as it is
    if weeks > 1:
        slope = linear_regression(list(days), list(days.values())).slope
        middle = (weeks + 1) / 2
        between = weeks * sum((each - mean) ** 2 for each in means) / (WEEK - 1)
        within = sum(
            (amount - means[day % WEEK] - slope * WEEK * (day // WEEK + middle)) ** 2 for day, amount in days.items()
        )
        trust = _trust(between, within / (len(days) - WEEK), _PATTERN_DOUBT)
    return [1 + trust * (each / mean - 1) for each in means]


def _trend(days: dict[int, int], weekdays: Sequence[float]) -> tuple[float, float]:
    """A straight line through the days, each weighted by its weekday's share. Returns today's level and the slope."""
    weights = {day: weekdays[day % WEEK] for day in days}
    mean, middle = fmean(days.values()), fmean(list(weights), list(weights.values()))
    if len(days) == WEEK:
        return mean, 0.0
    spread = sum(weight * (day - middle) ** 2 for day, weight in weights.items())
    slope = sum((day - middle) * amount for day, amount in days.items()) / spread
    busy = {day: weight for day, weight in weights.items() if weight > 0}
    scatter = sum((days[day] - weight * (mean + slope * (day - middle))) ** 2 / weight for day, weight in busy.items())
    slope *= _trust(slope**2 * spread, scatter / max(len(busy) - 2, 1), _TREND_DOUBT)
    return mean - slope * middle, slope


def _trust(signal: float, noise: float, doubt: float) -> float:
    return max(1 - doubt * noise / signal, 0) if signal else 0.0
