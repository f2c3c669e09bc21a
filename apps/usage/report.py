"""What the Usage page shows, and `GET /usage` answers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Q

from apps.core.database import snapshot
from apps.core.errors import Invalid
from apps.counters.counter import Window
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.runs.models import Run
from apps.usage.models import DIMENSION_OF, MODEL, MODEL_NAME, PROJECT, STEP, WORKFLOW, RunCost
from apps.usage.names import NO_MODEL, Name
from apps.usage.selectors import names_of, readable, readable_names, where_held
from apps.usage.sums import DAY, Amounts, Place, Summary, between, inside, summed, today
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

MOST_DAYS = 366
CHARTED_GROUPS = 6
DEAREST_RUNS = 10
NO_STEP = "No step"
MEASURES = (Kind.COST, Kind.TOKENS, Kind.EXECUTIONS)


class By(models.TextChoices):
    PROJECT = "project", "project"
    WORKFLOW = "workflow", "workflow"
    MODEL = "model", "model name"  # as it was reported
    LLM_MODEL = "llm_model", "LLM model"  # as limits and prices group those names
    STEP = "step", "step"


_DIMENSIONS = {By.PROJECT: PROJECT, By.WORKFLOW: WORKFLOW, By.MODEL: MODEL_NAME, By.LLM_MODEL: MODEL, By.STEP: STEP}
_SCOPES = {dimension: scope for scope, dimension in DIMENSION_OF.items()}
# An execution is counted before any model is called.
WITH_EXECUTIONS = (By.PROJECT, By.WORKFLOW)


class Group(NamedTuple):
    name: Name  # it has no path for usage without a matching model, or without a step
    amounts: Amounts
    days: dict[date, Amounts] | None  # only the largest groups have them


@dataclass
class Report:
    by: By
    measure: Kind
    total: Amounts
    days: dict[date, Amounts]
    groups: list[Group]  # largest first
    dearest: list[Run]


def days_asked_for(reading: Reading, since: date | None, until: date | None) -> Window:
    """Both days are included. Left out, `until` is today, and `since` the first of its month."""
    until = until or max(today(reading), since or date.min)
    since = since or until.replace(day=1)
    for name, day in (("until", until), ("since", since)):
        if not 1970 < day.year < 9999:
            raise Invalid("Use a year from 1971 to 9998.", attr=name)
    if since > until:
        raise Invalid("The first day is after the last.", attr="since")
    if (until - since).days >= MOST_DAYS:
        raise Invalid(f"Ask for at most {MOST_DAYS} days at a time.", attr="since")
    return between(reading, since, until)


def place_named(
    access: Access, reading: Reading, *, project: str = "", workflow: str = "", model: str = "", model_name: str = ""
) -> Place:
    """Each path means one subject, as `usage.names` writes it."""
    access.require_anywhere(Permission.LIMIT_READ)
    place: dict[str, list[Any]] = {MODEL_NAME: [model_name]} if model_name else {}
    for scope, path in ((Scope.PROJECT, project), (Scope.WORKFLOW, workflow), (Scope.MODEL, model)):
        if path:
            ids = [pk for pk, name in readable_names(access, reading, scope).items() if name.path == path]
            if not ids:
                raise Invalid(f"There is no {scope.value} {path!r} whose usage you may read.", attr=scope.value)
            place[DIMENSION_OF[scope]] = ids
    if workflow:
        place.setdefault(PROJECT, [reading.configuration.workflows[pk].project.id for pk in place[WORKFLOW]])
    return readable(access, place)


def usage_report(access: Access, reading: Reading, window: Window, place: Place, by: By, measure: Kind) -> Report:
    place, dimension = readable(access, place), _DIMENSIONS[by]

    def read(summary: Summary) -> Report:
        days = summary.series(place)
        sums = {key: _shown(amounts, by) for (key,), amounts in summary.sums([dimension], place).items()}
        names = _names(access, by, [key for key, amounts in sums.items() if any(amounts)])
        keys = sorted(names, key=lambda key: (-sums[key].of(measure), -sums[key].tokens, names[key].name, key))
        charted = keys[:CHARTED_GROUPS]
        daily = summary.sums([DAY, dimension], {**place, dimension: charted})
        groups = [
            Group(names[key], sums[key], {day: _shown(daily[day, key], by) for day in days} if key in charted else None)
            for key in keys
        ]
        total = reduce(Amounts.plus, days.values())
        dearest = [] if MODEL in place or MODEL_NAME in place else _dearest(access, summary, place)
        return Report(by, measure, total, days, groups, dearest)

    with snapshot():
        return summed(reading, window, read)


def _shown(amounts: Amounts, by: By) -> Amounts:
    return amounts if by in WITH_EXECUTIONS else amounts._replace(executions=0)


def _names(access: Access, by: By, keys: Collection[Any]) -> dict[Any, Name]:
    if scope := _SCOPES.get(_DIMENSIONS[by]):
        return names_of(access.workspace_id, scope, keys)
    return {text: Name(text or (NO_STEP if by == By.STEP else NO_MODEL), text or None) for text in keys}


def _dearest(access: Access, summary: Summary, place: Place) -> list[Run]:
    """Among those triggered in the window, by all that they have cost."""
    place, window = where_held(access, Permission.RUN_READ, place), summary.window
    triggered = Q(created_at__gte=window.start, created_at__lt=window.end, cost__gt=0)
    changed = summary.tail().filter(inside(place)).values("run_id")
    # One condition, so that one index gives them in order of cost.
    narrowest = next((name for name in (WORKFLOW, PROJECT) if name in place), None)
    here = inside({narrowest: place[narrowest]}) if narrowest else Q(workspace_id=summary.workspace_id)
    rolled = RunCost.objects.filter(here, triggered).exclude(pk__in=changed).order_by("-cost").values("pk")
    candidates: Sequence[Run] = [
        *Run.objects.filter(pk__in=rolled[:DEAREST_RUNS]),
        *Run.objects.filter(triggered, pk__in=changed).order_by("-cost")[:DEAREST_RUNS],
    ]
    visible = [run for run in candidates if PROJECT not in place or run.project_id in place[PROJECT]]
    return sorted(visible, key=lambda run: (-run.cost, run.pk))[:DEAREST_RUNS]
