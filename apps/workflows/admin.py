from django.contrib import admin
from django.http import HttpRequest

from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.scoped import ANY_PERMISSION
from apps.workflows.models import Workflow
from apps.workflows.services import create_workflow, delete_workflow, update_workflow
from apps.workspaces.permissions import Permission


@admin.register(Workflow)
class WorkflowAdmin(AuditedAdmin):
    section, icon = "Configuration", "account_tree"
    view_permissions, edit_permission, project_field = ANY_PERMISSION, Permission.WORKSPACE_MANAGE, "project_id"
    list_display = ("name", "slug", "project", "supervisor")
    list_filter = ("project", "supervisor")
    search_fields = ("name", "slug", "project__slug")
    ordering = ("name",)
    prefetch = autocomplete_fields = ("project",)
    fields = ("workspace", "project", "name", "slug", "supervisor")
    editable_fields = ("name", "slug", "supervisor")
    add_fields = ("project", *editable_fields)
    removal_note = "Its limits and requests for an increase go too, and its waiting runs are cancelled. Past runs stay."
    create = staticmethod(create_workflow)
    update = staticmethod(update_workflow)
    remove = staticmethod(delete_workflow)

    def name_as_choice(self, request: HttpRequest, row: Workflow) -> str:
        return row.path
