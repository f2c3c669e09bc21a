from collections.abc import Iterable

from apps.core.errors import Conflict, Invalid
from apps.core.validation import apply_changes, check
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.models import Role
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services.grants import require_held, store_permissions


def create_role(access: Access, *, name: str, permissions: Iterable[str]) -> Role:
    with editing(access) as access:
        role = Role(workspace_id=access.workspace_id, name=name, permissions=sorted(set(permissions)))
        _save(access, role, previous_permissions=[])
        return role


def update_role(access: Access, role: Role, *, name: str, permissions: Iterable[str]) -> Role:
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        role = fresh(access, role)
        previous = role.permissions
        changes = {"name": name, "permissions": sorted(set(permissions))}
        # A permission that no admin held could never be handed out again.
        if role.is_admins and changes["permissions"] != previous:
            raise Invalid("Admins always hold every permission.", attr="permissions", code="fixed")
        if apply_changes(role, changes, {"permissions"} if role.built_in else changes):
            _save(access, role, previous)
            store_permissions(access.workspace_id, list(role.grants.values_list("user_id", flat=True)))
        return role


def delete_role(access: Access, role: Role) -> None:
    with editing(access) as access:
        role = fresh(access, role)
        require_held(access, role.permissions)
        if role.built_in:
            raise Conflict("Built-in roles cannot be deleted.")
        holders = list(role.grants.values_list("user_id", flat=True))
        role.grants.all().delete()
        role.delete()
        store_permissions(access.workspace_id, holders)


def _save(access: Access, role: Role, previous_permissions: list[str]) -> None:
    check(role)
    require_held(access, set(role.permissions) ^ set(previous_permissions))
    others = Role.objects.filter(workspace_id=role.workspace_id).exclude(pk=role.pk)
    if role.name.casefold() in {name.casefold() for name in others.values_list("name", flat=True)}:
        raise Conflict(f"There is already a role {role.name!r}.", attr="name")
    role.save()
