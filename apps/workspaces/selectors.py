from datetime import date, datetime, time, timedelta
from typing import TypeVar
from zoneinfo import ZoneInfo

from django.db.models import Model, QuerySet

from apps.core.errors import NotFound
from apps.workspaces.access import Access
from apps.workspaces.models import Role, Workspace

M = TypeVar("M", bound=Model)


def one(rows: QuerySet[M], description: str, attr: str | None = None) -> M:
    row = rows.first()
    if row is None:
        raise NotFound(f"There is no {description}.", attr=attr)
    return row


def fresh(access: Access, instance: M) -> M:
    """The row as it is now. Services start from this, so that a stale or foreign object changes nothing."""
    rows = type(instance)._default_manager.filter(pk=instance.pk, workspace_id=access.workspace_id)
    row = rows.first()
    if row is None or getattr(row, "is_removed", False):
        raise NotFound(f"There is no such {instance._meta.verbose_name}.")
    return row


def workspace_by_slug(slug: str) -> Workspace:
    return one(Workspace.objects.filter(slug=slug), f"workspace {slug!r}")


def time_span(
    access: Access, since: date | datetime | None, until: date | datetime | None
) -> tuple[datetime | None, datetime | None]:
    """Times stay as they are. Days are the workspace's, and both are included."""

    def as_time(moment: date | datetime | None, days_later: int) -> datetime | None:
        if moment is None or isinstance(moment, datetime):
            return moment
        zone = ZoneInfo(Workspace.objects.get(pk=access.workspace_id).timezone)
        return datetime.combine(moment + timedelta(days=days_later), time(), zone)

    return as_time(since, 0), as_time(until, 1)


def role_by_name(access: Access, name: str) -> Role:
    roles = list(Role.objects.filter(workspace_id=access.workspace_id).order_by("name"))
    for role in roles:
        if role.name.casefold() == name.strip().casefold():
            return role
    raise NotFound(f"There is no role {name!r}. The roles are {', '.join(role.name for role in roles)}.")
