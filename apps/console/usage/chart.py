"""The Usage page's chart: each day's bar is divided among the largest groups."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from django.utils import dateformat

from apps.limits.rules import figure
from apps.ui.charts import Bar, DayChart, column_writer, day_chart
from apps.usage.report import Report

OTHERS = "other"


class Layer(NamedTuple):
    name: str
    colour: str  # the end of a class's name
    bars: list[tuple[Bar, str]]  # each with its tooltip


@dataclass
class StackedChart:
    frame: DayChart
    layers: list[Layer]  # from the bottom up. Each reaches the axis, so they are painted from the top down
    figures: list[tuple[date, list[str]]]  # the layers' and then the total, newest day first


def stacked_chart(report: Report) -> StackedChart:
    kind = report.measure
    totals = {day: amounts.of(kind) for day, amounts in report.days.items()}
    series = [
        (group.name.label, str(number), {day: amounts.of(kind) for day, amounts in group.days.items()})
        for number, group in enumerate(report.groups, 1)
        if group.days and group.amounts.of(kind)
    ]
    rest = {day: total - sum(values[day] for *_, values in series) for day, total in totals.items()}
    if any(rest.values()):
        series.append(("Others" if series else "All", OTHERS if series else "1", rest))

    layers, heights = [], dict.fromkeys(totals, 0)
    labels = {day: dateformat.format(day, "M j") for day in totals}
    for name, colour, values in series:
        heights = {day: height + values[day] for day, height in heights.items()}
        bars = day_chart(list(heights.items()), kind, maximum=max(totals.values())).bars
        tips = [(bar, f"{name}, {labels[bar.day]}: {figure(kind, values[bar.day])}") for bar in bars if values[bar.day]]
        layers.append(Layer(name, colour, tips))
    columns = [*(values for *_, values in series), totals]
    write = column_writer([value for values in columns for value in values.values()], kind)
    figures = [(day, [write(values[day]) for values in columns]) for day in reversed(totals)]
    return StackedChart(day_chart(list(totals.items()), kind), layers, figures)
