from collections.abc import Collection, Iterable

from django.db.models import Q

from apps.core.errors import Invalid, NotFound
from apps.limits.configuration import Configuration
from apps.limits.matrix import Scope
from apps.limits.meter import Reading
from apps.limits.overlaps import overlaps
from apps.limits.rules import Cap, Standing, Subject
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def may_read(access: Access, subject: Subject) -> bool:
    """Whoever reads one project's limits also reads those above it, since they bind that project too."""
    if subject.project_id is None:
        return access.has_anywhere(Permission.LIMIT_READ)
    return access.has(Permission.LIMIT_READ, subject.project_id)


def editing_project(subject: Subject) -> int | None:
    """The project on which `usageLimit.edit` is enough. A project's own limits take the workspace."""
    return subject.project_id if subject.scope == Scope.WORKFLOW else None


def may_edit(access: Access, subject: Subject) -> bool:
    return access.has(Permission.LIMIT_EDIT, editing_project(subject))


def may_see(access: Access, subject: Subject) -> bool:
    """Whoever may edit a limit may open it, although lists show only what they may read."""
    return may_read(access, subject) or may_edit(access, subject)


def visible(access: Access, id_field: str) -> Q:
    """A filter for the limits that the actor may see, or for rows that belong to those."""
    caps = Reading(access.workspace_id).configuration.caps.values()
    return Q((f"{id_field}__in", [cap.id for cap in caps if may_see(access, cap.subject)]))


def subject_named(configuration: Configuration, scope: str, path: str | None) -> Subject:
    if subject := configuration.subject_at(scope, path):
        return subject
    if scope == Scope.WORKSPACE:
        raise Invalid("A workspace limit has no subject.", attr="subject")
    if path is None:
        raise Invalid(f"Name the {scope}.", attr="subject", code="required")
    hints = {
        Scope.WORKFLOW: " Write it as project/workflow.",
        Scope.MODEL: " Only the workspace's own models can be limited, not built-in ones.",
    }
    raise Invalid(f"There is no {scope} {path!r}.{hints.get(Scope(scope), '')}", attr="subject")


def cap_by_id(configuration: Configuration, limit_id: int) -> Cap:
    if limit_id not in configuration.caps:
        raise NotFound(f"There is no limit {limit_id}.")
    return configuration.caps[limit_id]


def readable_cap(access: Access, configuration: Configuration, limit_id: int) -> Cap:
    cap = cap_by_id(configuration, limit_id)
    if not may_see(access, cap.subject):
        access.require(Permission.LIMIT_READ, cap.subject.project_id)
    return cap


def editable_cap(access: Access, configuration: Configuration, limit_id: int) -> Cap:
    cap = cap_by_id(configuration, limit_id)
    access.require(Permission.LIMIT_EDIT, editing_project(cap.subject))
    return cap


def find_limits(
    access: Access,
    reading: Reading,
    *,
    subjects: Iterable[Subject] | None = None,
    include_parents: bool = False,
    include_plan: bool = False,
    search: str = "",
    kind: str | None = None,
    scope: str | None = None,
    period: str | None = None,
    statuses: Collection[str] | None = None,
) -> list[Standing]:
    """The limits that the actor may read, oldest first, with where they stand."""
    access.require_anywhere(Permission.LIMIT_READ)
    configuration = reading.configuration
    caps = list(configuration.caps.values())
    if include_plan and configuration.plan_cap:
        caps.insert(0, configuration.plan_cap)

    parents: set[Subject] = set()
    if subjects is not None:
        chosen = {subject for subject in subjects if may_read(access, subject)}
        if include_parents:
            parents = {parent for subject in chosen for parent in configuration.parents_of(subject)}
        caps = [cap for cap in caps if cap.subject in chosen or cap.subject in parents]

    words = search.casefold().split()
    caps = [
        cap
        for cap in caps
        if kind in (None, cap.kind)
        and (scope in (None, cap.subject.scope) or cap.subject in parents)
        and period in (None, cap.period)
        and may_read(access, cap.subject)
        and all(word in _searchable(configuration, cap) for word in words)
    ]
    return [standing for standing in reading.standings(caps) if statuses is None or standing.status in statuses]


def _searchable(configuration: Configuration, cap: Cap) -> str:
    subject = cap.subject
    project = configuration.subject(Scope.PROJECT, subject.project_id).name if subject.project_id else ""
    return f"{cap.name} {subject.name} {subject.path or ''} {project}".casefold()


def warnings_for(
    access: Access,
    configuration: Configuration,
    cap: Cap,
    siblings: Iterable[Cap] | None = None,
    *,
    saved_names: bool = False,
) -> list[str]:
    """Overlaps with saved limits. A form passes the `siblings` that are being typed instead."""
    above = [
        other
        for parent in configuration.parents_of(cap.subject)
        if may_read(access, parent)
        for other in configuration.caps_of(parent)
    ]
    below = [other for other in configuration.caps_below(cap.subject) if may_read(access, other.subject)]
    siblings = configuration.caps_of(cap.subject) if siblings is None else siblings
    return overlaps(cap, siblings, above, below, saved_names=saved_names)
