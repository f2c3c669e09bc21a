"""The figures that other pages show, from the projects that the actor may read."""

from datetime import date
from typing import NamedTuple

from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Subject
from apps.limits.selectors import may_read, readable_cap
from apps.limits.windows import Window
from apps.llm_models.models import LlmModel
from apps.usage.models import DIMENSION_OF, PROJECT
from apps.usage.sums import Amounts, current_window, last_days, place_of, summed
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

__all__ = ["current_window", "daily", "daily_for_limit", "last_days", "totals"]

NO_MODEL = "No matching model"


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


def totals(access: Access, reading: Reading, window: Window, by: Scope, within: Subject | None = None) -> list[Share]:
    """Most tokens first, from the projects that the actor may read. Deleted subjects keep their share."""
    access.require_anywhere(Permission.LIMIT_READ)
    place = place_of(within)
    if not access.has(Permission.LIMIT_READ):
        candidates = place.get(PROJECT, access.on_projects)
        place[PROJECT] = [pk for pk in candidates if access.has(Permission.LIMIT_READ, pk)]
    sums = {pk: each for (pk,), each in summed(reading, window, lambda it: it.sums([DIMENSION_OF[by]], place)).items()}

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
    return [Day(day, *amounts) for day, amounts in _series(reading, window, subject).items()]


def daily_for_limit(access: Access, reading: Reading, window: Window, cap: Cap) -> list[tuple[date, int]]:
    """What a period limit counted on each day. Over its current window, this adds up to its `used`."""
    if cap.id is None or not cap.has_window:
        return []
    readable_cap(access, reading.configuration, cap.id)
    series = _series(reading, window, cap.subject, cap.counts_after)
    return [(day, amounts.of(cap.kind)) for day, amounts in series.items()]


def _series(reading: Reading, window: Window, subject: Subject, counts_after: int = 0) -> dict[date, Amounts]:
    return summed(reading, window, lambda summary: summary.series(place_of(subject), counts_after))
