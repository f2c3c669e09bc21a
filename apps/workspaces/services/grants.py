"""Giving and taking roles. Nobody hands out what they do not hold, and the last admin stays."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from django.contrib.auth.models import Permission as PermissionRow

from apps.core.errors import Conflict, Forbidden, Invalid
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.models import (
    ApiKey,
    Grant,
    Membership,
    ProjectPermission,
    Role,
    User,
    WorkspacePermission,
)
from apps.workspaces.permissions import BY_CODENAME, Permission
from apps.workspaces.selectors import fresh

if TYPE_CHECKING:
    from apps.projects.models import Project


def require_held(access: Access, permissions: Iterable[str], project_id: int | None = None) -> None:
    """Giving or taking permissions takes `workspace.manage`, and holding them in the same place."""
    access.require(Permission.WORKSPACE_MANAGE, project_id)
    if lacking := sorted(name for name in permissions if not access.has(Permission(name), project_id)):
        raise Forbidden(f"You cannot give or take a permission that you do not hold: {', '.join(lacking)}.")


def grant_role(access: Access, user: User, role: Role, project: "Project | None" = None) -> Grant:
    with editing(access) as access:
        role, project = fresh(access, role), project and fresh(access, project)
        require_held(access, role.permissions, project.pk if project else None)
        holders = ApiKey.objects.filter(revoked_at=None) if user.is_key else Membership.objects.all()
        if not holders.filter(workspace_id=access.workspace_id, user=user).exists():
            raise Invalid("Roles go to this workspace's members and keys.", attr="user")
        grant, _ = Grant.objects.get_or_create(workspace_id=access.workspace_id, user=user, role=role, project=project)
        store_permissions(access.workspace_id, [user.pk])
        return grant


def revoke_grant(access: Access, grant: Grant) -> None:
    with editing(access) as access:
        grant = fresh(access, grant)
        require_held(access, grant.role.permissions, grant.project_id)
        if is_last_admin(grant):
            raise Conflict("A workspace keeps at least one admin. Make someone else an admin first.")
        grant.delete()
        store_permissions(access.workspace_id, [grant.user_id])


def drop_project_grants(projects: "Sequence[Project]") -> None:
    """Part of deleting the projects, so whoever may do that needs nothing more."""
    Grant.objects.filter(project__in=projects).delete()
    # Their runners keep this one, to report and finish what is running. No other project will get their ids.
    kept = Permission.RUN_EXECUTE.codename
    ProjectPermission.objects.filter(content_object__in=projects).exclude(permission__codename=kept).delete()


def is_last_admin(grant: Grant) -> bool:
    if not grant.role.is_admins or grant.project_id or grant.user.is_key:
        return False
    admins = grant.role.grants.filter(project=None, user__is_key=False, user__is_active=True)
    return not admins.exclude(pk=grant.pk).exists()


def store_permissions(workspace_id: int, user_ids: list[int]) -> None:
    """Makes guardian's object permissions equal what these users' grants add up to."""
    rows = PermissionRow.objects.filter(codename__in=BY_CODENAME)
    row_ids = {
        (model, BY_CODENAME[codename].value): pk
        for model, codename, pk in rows.values_list("content_type__model", "codename", "pk")
    }
    grants = Grant.objects.filter(workspace_id=workspace_id, user_id__in=user_ids)
    held = {
        (user_id, project_id, name)
        for user_id, project_id, names in grants.values_list("user_id", "project_id", "role__permissions")
        for name in names
    }
    WorkspacePermission.objects.filter(content_object_id=workspace_id, user_id__in=user_ids).delete()
    WorkspacePermission.objects.bulk_create(
        WorkspacePermission(user_id=user_id, content_object_id=workspace_id, permission_id=row_ids["workspace", name])
        for user_id, project_id, name in held
        if project_id is None
    )
    # In two steps: as one statement, PostgreSQL can take cubic time while its statistics say the tables are empty.
    stored = ProjectPermission.objects.filter(user_id__in=user_ids)
    on_live_projects = stored.filter(content_object__workspace_id=workspace_id, content_object__deleted_at=None)
    stored.filter(content_object_id__in=set(on_live_projects.values_list("content_object_id", flat=True))).delete()
    ProjectPermission.objects.bulk_create(
        ProjectPermission(user_id=user_id, content_object_id=project_id, permission_id=row_ids["project", name])
        for user_id, project_id, name in held
        if project_id is not None
    )
