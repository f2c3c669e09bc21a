"""Who may do what. Grants are the record; guardian's tables hold the permissions that they add up to."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Coalesce, Lower
from guardian.models import UserObjectPermissionBase

from apps.core import clock
from apps.core.validation import name_field
from apps.workspaces.models.base import WorkspaceOwned
from apps.workspaces.models.tenants import Workspace
from apps.workspaces.models.users import User
from apps.workspaces.permissions import ADMINS, Permission


class Membership(WorkspaceOwned):
    entity_type = "member"

    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")

    class Meta:
        verbose_name = "member"
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="one_membership")]

    def __str__(self) -> str:
        return str(self.user)

    def audit_values(self) -> dict[str, Any]:
        return {"email": self.user.email}


class Role(WorkspaceOwned):
    entity_type = "role"
    audit_fields = ("name", "permissions")

    name = name_field()
    permissions = models.JSONField(default=list, blank=True)
    built_in = models.BooleanField(default=False, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint("workspace", Lower("name"), name="role_name")]

    def clean(self) -> None:
        if unknown := [name for name in self.permissions if name not in Permission.values]:
            raise ValidationError({"permissions": f"There is no permission {unknown[0]!r}."})

    @property
    def is_admins(self) -> bool:
        return self.built_in and self.name == ADMINS


class Grant(WorkspaceOwned):
    """A role given to a member or a key, on one project or, without one, on the whole workspace."""

    entity_type = "grant"

    user = models.ForeignKey(User, models.PROTECT, related_name="grants")
    role = models.ForeignKey(Role, models.PROTECT, related_name="grants")
    project = models.ForeignKey("projects.Project", models.PROTECT, null=True, blank=True, related_name="grants")

    class Meta:
        constraints = [models.UniqueConstraint("user", "role", Coalesce("project", 0), name="one_grant")]

    def __str__(self) -> str:
        return f"{self.user}: {self.role} on {self.project or 'the workspace'}"

    @property
    def audit_project_id(self) -> int | None:
        return self.project_id

    def audit_values(self) -> dict[str, Any]:
        return {"to": str(self.user), "role": self.role.name, "project": self.project and self.project.slug}


class ApiKey(WorkspaceOwned):
    entity_type = "api_key"
    unaudited_fields = ("digest", "last_used_at")

    name = name_field()
    user = models.OneToOneField(User, models.PROTECT, related_name="api_key", editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    last_characters = models.CharField(max_length=4, editable=False)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True, editable=False)
    last_used_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = "API key"

    @property
    def is_removed(self) -> bool:
        return self.revoked_at is not None

    def audit_values(self) -> dict[str, Any]:
        return {"name": self.name, "expires_at": self.expires_at and self.expires_at.isoformat()}


# Direct foreign keys, because guardian's generic tables would leave permissions behind for a reused id.
class WorkspacePermission(UserObjectPermissionBase):
    content_object = models.ForeignKey(Workspace, models.CASCADE)


class ProjectPermission(UserObjectPermissionBase):
    content_object = models.ForeignKey("projects.Project", models.CASCADE)
