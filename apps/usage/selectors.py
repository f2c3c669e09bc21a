"""The figures that other pages show, from the projects that the actor may read."""

from collections.abc import Collection
from datetime import date

from apps.counters.counter import Window
from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Subject
from apps.limits.selectors import may_read, readable_cap
from apps.usage.models import PROJECT
from apps.usage.names import Name, names_in
from apps.usage.sums import Amounts, Place, place_of, summed
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def readable(access: Access, place: Place) -> Place:
    """The part of the place that lies in projects whose usage the actor may read."""
    access.require_anywhere(Permission.LIMIT_READ)
    return where_held(access, Permission.LIMIT_READ, place)


def where_held(access: Access, permission: Permission, place: Place) -> Place:
    if access.has(permission):
        return place
    candidates = place.get(PROJECT, access.on_projects)
    return {**place, PROJECT: [pk for pk in candidates if access.has(permission, pk)]}


def names_of(workspace_id: int, scope: Scope, ids: Collection[int]) -> dict[int, Name]:
    """Deleted subjects have theirs too."""
    # Read afresh, for a subject that was created and used since the caller's reading.
    names = names_in(Reading(workspace_id).configuration, scope)
    return {pk: names[pk] for pk in ids}


def readable_names(access: Access, reading: Reading, scope: Scope) -> dict[int, Name]:
    """Of the subjects whose usage the actor may ask for."""
    names, subject = names_in(reading.configuration, scope), reading.configuration.subject
    if scope == Scope.MODEL:
        return {pk: name for pk, name in names.items() if name.path}
    return {pk: name for pk, name in names.items() if access.has(Permission.LIMIT_READ, subject(scope, pk).project_id)}


def daily(access: Access, reading: Reading, window: Window, subject: Subject) -> dict[date, Amounts]:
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
    return [(day, amounts.of(cap.kind)) for day, amounts in series.items()]


def _series(reading: Reading, window: Window, subject: Subject, counts_after: int = 0) -> dict[date, Amounts]:
    return summed(reading, window, lambda summary: summary.series(place_of(subject), counts_after))
