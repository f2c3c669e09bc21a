from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminSelectWidget

from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.object_permissions import ObjectPermissionsAdmin
from apps.ui.admin_site.scoped import ScopedAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.workspaces.access import Access
from apps.workspaces.models import Plan, Workspace, WorkspaceLock
from apps.workspaces.models.tenants import timezone_names
from apps.workspaces.permissions import Permission
from apps.workspaces.services.workspaces import create_workspace, prepare_update, update_plan, update_workspace


class WorkspaceForm(ServiceForm):
    timezone = forms.ChoiceField(
        choices=lambda: [(name, name) for name in timezone_names().values()], widget=UnfoldAdminSelectWidget
    )


@admin.register(Workspace)
class WorkspaceAdmin(ObjectPermissionsAdmin):
    section, icon, rank = "Configuration", "domain", -1
    edit_permission = Permission.WORKSPACE_MANAGE
    workspace_field = "pk"
    form = WorkspaceForm
    list_display = ("name", "slug", "timezone", "week_start")
    search_fields = ("name", "slug")
    ordering = ("name",)
    fields = ("name", "slug", "timezone", "week_start", "on_check_failure")
    add_fields = ("name", "slug", "timezone")
    editable_fields = ("name", "timezone", "week_start", "on_check_failure")

    def may_view(self, access: Access) -> bool:
        return True  # to every member

    def has_add_permission(self, request: HttpRequest) -> bool:
        return visitor_of(request).is_operator

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if object_id and request.method == "POST" and (workspace := self.get_object(request, object_id)):
            prepare_update(visitor_of(request).access_to(workspace.pk), request.POST)
        return super().changeform_view(request, object_id, *args, **kwargs)

    def create(self, access: Access, **values: Any) -> Workspace:
        return create_workspace(access.actor, **values)

    def update(self, access: Access, workspace: Workspace, **changes: Any) -> Workspace:
        return update_workspace(access, **changes)


@admin.register(Plan)
class PlanAdmin(AuditedAdmin):
    section, icon = "Configuration", "workspace_premium"
    list_display = ("name", "parallel_limit")
    search_fields = ("name", "workspace__name", "workspace__slug")
    ordering = ("workspace_id",)
    fields = ("workspace", "name", "parallel_limit")
    editable_fields = ("name", "parallel_limit")

    def may_view(self, access: Access) -> bool:
        return access.has_anywhere(Permission.LIMIT_READ)  # it binds every project

    def update(self, access: Access, plan: Plan, **changes: Any) -> Plan:
        return update_plan(access, **changes)


@admin.register(WorkspaceLock)
class WorkspaceLockAdmin(ScopedAdmin):
    icon = "lock"
    list_display = ("__str__", "last_id", "release_due", "totals_stale")
