"""A month's usage, line by line, for finance."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from apps.core import money
from apps.core.database import snapshot
from apps.counters.counter import Window
from apps.limits.matrix import Period, Scope
from apps.limits.meter import Reading
from apps.ui.spreadsheets import csv_lines
from apps.usage.models import MODEL, MODEL_NAME, PROJECT, WORKFLOW
from apps.usage.names import Name
from apps.usage.selectors import names_of, readable
from apps.usage.sums import Amounts, Place, between, summed
from apps.workspaces.access import Access

_HEADER = (
    *("month", "timezone", "project", "project_name", "workflow", "workflow_name", "item", "model"),
    *("executions", "tokens", "cost_usd", "of_which_estimated_usd"),
)
_EXECUTIONS = "Executions"


class Line(NamedTuple):
    project: Name
    workflow: Name
    item: str  # a model's name as it was reported, or the workflow's executions
    model: str | None  # the path of the LLM model that it counted toward
    amounts: Amounts


def month_of(reading: Reading, day: date) -> Window:
    return reading.configuration.calendar.window(Period.MONTH, between(reading, day, day).start)


def statement(access: Access, reading: Reading, month: Window, place: Place) -> list[Line]:
    """The lines add up to the month's total, with nothing rounded."""
    place = readable(access, place)
    with snapshot():
        sums = summed(reading, month, lambda summary: summary.sums([PROJECT, WORKFLOW, MODEL, MODEL_NAME], place))
    projects, workflows, models = (
        names_of(access.workspace_id, scope, {key[index] for key in sums})
        for index, scope in enumerate((Scope.PROJECT, Scope.WORKFLOW, Scope.MODEL))
    )
    lines = [
        Line(projects[project], workflows[workflow], item, path, part)
        for (project, workflow, model, name), amounts in sums.items()
        for item, path, part in (
            (_EXECUTIONS, None, Amounts(executions=amounts.executions)),
            (name, models[model].path, amounts._replace(executions=0)),
        )
        if any(part)
    ]
    return sorted(
        lines, key=lambda line: (line.workflow.path, not line.amounts.executions, line.item, line.model or "")
    )


def by_project(access: Access, reading: Reading, month: Window) -> list[tuple[Name, Amounts]]:
    """What each project's statement adds up to, dearest first."""
    place = readable(access, {})
    sums = summed(reading, month, lambda summary: summary.sums([PROJECT], place))
    used = {pk: amounts for (pk,), amounts in sums.items() if any(amounts)}
    rows = [(name, used[pk]) for pk, name in names_of(access.workspace_id, Scope.PROJECT, used).items()]
    return sorted(rows, key=lambda row: (-row[1].cost, row[0].path))


def as_csv(lines: list[Line], month: Window, timezone: str) -> Iterator[str]:
    """A month's sums are never negative, since a reversal counts on the day of what it reverses."""
    rows = (
        (
            *(month.label[:7], timezone, project.path, project.name, workflow.path, workflow.name, item, model),
            *(used.executions, used.tokens, money.as_decimal(used.cost), money.as_decimal(used.estimated_cost)),
        )
        for project, workflow, item, model, used in lines
    )
    return csv_lines(_HEADER, rows)
