from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminIntegerFieldWidget

from apps.core import clock
from apps.projects.models import Project
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import text
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.scoped import ScopedAdmin
from apps.workspaces.access import Access
from apps.workspaces.models import ApiKey, Grant, ProjectPermission, Role, WorkspacePermission
from apps.workspaces.permissions import BY_CODENAME, Permission
from apps.workspaces.services.grants import grant_role, revoke_grant
from apps.workspaces.services.keys import create_key, revoke_key
from apps.workspaces.services.roles import create_role, delete_role, update_role

_MANAGE = Permission.WORKSPACE_MANAGE


class RoleForm(ServiceForm):
    permissions = forms.MultipleChoiceField(
        choices=[(value, f"{value}: {label}") for value, label in Permission.choices],
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
    )


@admin.register(Role)
class RoleAdmin(AuditedAdmin):
    section, icon = "Security", "badge"
    edit_permission = _MANAGE
    form = RoleForm
    list_display = ("name", "built_in", "allows")
    search_fields = ("name",)
    ordering = ("workspace_id", "name")
    fields = ("workspace", "name", "permissions")
    add_fields = editable_fields = ("name", "permissions")
    removal_note = "Everyone who holds the role loses it, and invitations that offer it are withdrawn."
    create = staticmethod(create_role)
    remove = staticmethod(delete_role)

    def may_view(self, access: Access) -> bool:
        return access.has_anywhere(_MANAGE)  # whoever manages a project gives out roles on it

    def may_remove(self, access: Access, row: Role) -> bool:
        return self.may_edit(access, row) and not row.built_in

    def allows(self, role: Role) -> str:
        return ", ".join(role.permissions)

    def update(self, access: Access, role: Role, **changes: Any) -> Role:
        return update_role(access, role, **{"name": role.name, "permissions": role.permissions, **changes})


@admin.register(Grant)
class GrantAdmin(AuditedAdmin):
    section, icon = "Security", "verified_user"
    view_permissions, edit_permission, project_field = (_MANAGE,), _MANAGE, "project_id"
    list_display = ("user", "role", "project")
    list_filter = ("role", "project")
    search_fields = ("user__email", "user__name")
    fields = ("workspace", "user", "role", "project")
    add_fields = autocomplete_fields = ("user", "role", "project")
    create = staticmethod(grant_role)
    remove = staticmethod(revoke_grant)

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "project":
            kwargs["help_text"] = "Leave it empty to give the role on the whole workspace."
        return super().formfield_for_foreignkey(db_field, request, **kwargs)


class KeyForm(ServiceForm):
    role = forms.ModelChoiceField(Role.objects.none())
    project = forms.ModelChoiceField(Project.objects.none())
    days = forms.IntegerField(
        label="Expires after (days)",
        help_text="Leave it empty for a key that never expires.",
        min_value=1,
        max_value=3650,
        required=False,
        widget=UnfoldAdminIntegerFieldWidget,
    )


@admin.register(ApiKey)
class ApiKeyAdmin(AuditedAdmin):
    section, icon = "Security", "key"
    view_permissions, edit_permission = (_MANAGE,), _MANAGE
    form = KeyForm
    list_display = ("name", "last_characters", "last_used_at", "expires_at", "revoked_at")
    search_fields = ("name",)
    fields = ("workspace", "name", "last_characters", "created_at", "last_used_at", "expires_at", "revoked_at")
    add_fields = ("name", "role", "project", "days")
    removal_note = "The key stops working at once. It stays in this list, marked as revoked."
    remove = staticmethod(revoke_key)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        if obj is None:  # a new key's role and project make a grant
            grants = self.admin_site.get_model_admin(Grant)
            for name in ("role", "project"):
                form.base_fields[name] = grants.formfield_for_dbfield(Grant._meta.get_field(name), request)
        return form

    def create(self, access: Access, name: str, role: Role, project: Project | None, days: int | None) -> ApiKey:
        projects, expires_at = [project] if project else [], clock.now() + timedelta(days=days) if days else None
        key, secret = create_key(access, name=name, role=role, projects=projects, expires_at=expires_at)
        key.shown_once = ("Copy the new key", secret)  # type: ignore[attr-defined]
        return key


class HeldPermissionAdmin(ScopedAdmin):
    """guardian's rows. They are worked out from the grants, so they change only with those."""

    section, icon = "Security", "shield"
    view_permissions = (_MANAGE,)
    list_display = ("user", "allows", "place")
    search_fields = ("user__email", "user__name")
    prefetch = ("permission", "content_object")
    place = text("content_object", "on")

    @admin.display(description="permission")
    def allows(self, row: Any) -> str:
        return BY_CODENAME[row.permission.codename].value


@admin.register(WorkspacePermission)
class WorkspacePermissionAdmin(HeldPermissionAdmin):
    workspace_field = "content_object_id"


@admin.register(ProjectPermission)
class ProjectPermissionAdmin(HeldPermissionAdmin):
    workspace_field, project_field = "content_object__workspace_id", "content_object_id"
