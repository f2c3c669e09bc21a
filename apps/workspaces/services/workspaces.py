from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction

from apps.core.errors import Conflict, Forbidden
from apps.core.migrating import id_floor
from apps.core.validation import apply_changes, check, validate_and_save
from apps.workspaces import signals
from apps.workspaces.access import Access
from apps.workspaces.actors import Actor
from apps.workspaces.editing import editing
from apps.workspaces.locks import first_id
from apps.workspaces.models import Plan, Role, Workspace, WorkspaceLock
from apps.workspaces.models.tenants import timezone_names
from apps.workspaces.permissions import BUILT_IN_ROLES, Permission

_CALENDAR = {"timezone", "week_start"}
_AFFECT_LIMITS = {*_CALENDAR, "on_check_failure"}


@transaction.atomic
def create_workspace(
    operator: Actor, *, slug: str, name: str = "", timezone: str = "UTC", parallel_limit: int | None = None
) -> Workspace:
    """The caller has checked that `operator` is the installation's operator."""
    workspace = Workspace(slug=slug, name=name or slug, timezone=timezone)
    check(workspace)
    try:
        workspace.save_without_historical_record()  # type: ignore[attr-defined]
    except IntegrityError:
        raise Conflict(f"There is already a workspace {slug!r}.", attr="slug") from None
    WorkspaceLock.objects.create(workspace=workspace, last_id=first_id(workspace.pk) + id_floor())

    with editing(Access(workspace.pk, operator, frozenset(Permission), is_operator=True)):
        workspace.save()  # its first history record, which had to wait for the lock to exist
        plan = Plan(workspace=workspace, name="Standard", parallel_limit=parallel_limit)
        validate_and_save(plan)
        for role_name, permissions in BUILT_IN_ROLES.items():
            Role.objects.create(workspace=workspace, name=role_name, permissions=sorted(permissions), built_in=True)
    return workspace


def prepare_update(access: Access, changes: Mapping[str, Any]) -> None:
    """For a caller who will hold the lock already when it calls `update_workspace`. The changes may be unchecked."""
    present = Workspace.objects.values(*_CALENDAR).get(pk=access.workspace_id)
    timezone = timezone_names().get(changes.get("timezone", present["timezone"]).lower())
    wanted = {"timezone": timezone, "week_start": changes.get("week_start", present["week_start"])}
    is_valid = timezone and wanted["week_start"] in Workspace.WeekStart.values
    if is_valid and wanted != present and access.has(Permission.WORKSPACE_MANAGE) and access.has(Permission.LIMIT_EDIT):
        signals.calendar_changing.send(sender=Workspace, workspace_id=access.workspace_id, **wanted)


def update_workspace(access: Access, **changes: Any) -> Workspace:
    prepare_update(access, changes)
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        workspace = Workspace.objects.get(pk=access.workspace_id)
        changed = apply_changes(workspace, changes, {"name", *_AFFECT_LIMITS})
        if changed & _AFFECT_LIMITS:
            access.require(Permission.LIMIT_EDIT)
        if changed:
            validate_and_save(workspace)
        if changed & _CALENDAR:
            signals.calendar_changed.send(sender=Workspace, workspace_id=workspace.pk)
        return workspace


def update_plan(access: Access, **changes: Any) -> Plan:
    with editing(access) as access:
        if not access.is_operator:
            raise Forbidden("Only the installation's operator can change a plan.")
        plan = Plan.objects.get(workspace_id=access.workspace_id)
        if apply_changes(plan, changes, {"name", "parallel_limit"}):
            validate_and_save(plan)
        return plan
