"""A bar for each day, drawn by `ui/chart.html`. Positions are percentages, so it fits any width."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import NamedTuple

from apps.core import money
from apps.ui.amounts import compact

COST = "cost"  # the unit whose values are nano-dollars


class Bar(NamedTuple):
    day: date
    value: int
    text: str
    x: str
    y: str
    height: str
    is_earlier: bool


@dataclass
class DayChart:
    unit: str
    bars: list[Bar]
    bar_width: str
    ticks: list[str]  # top, middle, bottom
    labelled_days: list[date]
    maximum: int | None
    maximum_y: str
    is_empty: bool


def day_chart(
    days: Sequence[tuple[date, int]], unit: str, *, maximum: int | None = None, current_from: date = date.min
) -> DayChart:
    """`maximum` is drawn as a line, and the days before `current_from` are paler."""
    write = column_writer([value for _, value in days], unit)
    top = _round_up(max(maximum or 0, *(value for _, value in days), 2))
    step = 100 / len(days)
    bars = [
        Bar(
            day,
            value,
            write(value),
            _percent((index + 0.15) * step),
            _percent(100 - height),
            _percent(height),
            day < current_from,
        )
        for index, (day, value) in enumerate(days)
        for height in [max(value / top * 100, 0.8) if value > 0 else 0]
    ]
    return DayChart(
        unit,
        bars,
        _percent(step * 0.7),
        [_tick(value, unit) for value in (top, top // 2, 0)],
        [days[index][0] for index in (0, len(days) // 2, -1)],
        maximum,
        _percent(100 - (maximum or 0) / top * 100),
        is_empty=not any(value for _, value in days),
    )


def column_writer(values: Collection[int], unit: str) -> Callable[[int], str]:
    """Writes any of these values, with one precision for them all."""
    return partial(money.show, places=money.places_for(values)) if unit == COST else "{:,}".format


def _tick(value: int, unit: str) -> str:
    if unit != COST:
        return compact(value)
    return f"${compact(value // money.DOLLAR)}" if value % money.DOLLAR == 0 else money.show(value)


def _round_up(value: int) -> int:
    """To a round number whose half is whole."""
    size: int = 10 ** int(math.log10(value))
    steps = (size * tenths // 10 for tenths in (10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100))
    return next(step for step in steps if step >= value and step % 2 == 0)


def _percent(value: float) -> str:
    return f"{value:.2f}%"
