from apps.workspaces.models.base import Audited, NumberedByLock, Removable, WorkspaceOwned, hot_reference
from apps.workspaces.models.people import (
    ApiKey,
    Grant,
    Membership,
    ProjectPermission,
    Role,
    WorkspacePermission,
)
from apps.workspaces.models.tenants import Plan, Workspace, WorkspaceLock
from apps.workspaces.models.users import User

__all__ = [
    "ApiKey",
    "Audited",
    "Grant",
    "Membership",
    "NumberedByLock",
    "Plan",
    "ProjectPermission",
    "Removable",
    "Role",
    "User",
    "Workspace",
    "WorkspaceLock",
    "WorkspaceOwned",
    "WorkspacePermission",
    "hot_reference",
]
