from django.db.models import QuerySet

from apps.workspaces.models import Grant, User, Workspace
from apps.workspaces.permissions import ADMINS


def workspaces_of(person: User) -> QuerySet[Workspace]:
    workspaces = Workspace.objects.order_by("name", "pk")
    return workspaces if person.is_superuser else workspaces.filter(pk__in=person.memberships.values("workspace_id"))


def admins_of(workspace: Workspace) -> list[str]:
    """The addresses of a few people who can grant any permission."""
    grants = Grant.objects.filter(workspace=workspace, project=None, role__built_in=True, role__name=ADMINS)
    people = grants.filter(user__is_key=False, user__is_active=True)
    return list(people.order_by("pk").values_list("user__email", flat=True)[:5])
