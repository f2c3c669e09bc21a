from typing import TypeVar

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


def role_by_name(access: Access, name: str) -> Role:
    roles = list(Role.objects.filter(workspace_id=access.workspace_id).order_by("name"))
    for role in roles:
        if role.name.casefold() == name.strip().casefold():
            return role
    raise NotFound(f"There is no role {name!r}. The roles are {', '.join(role.name for role in roles)}.")
