from django.contrib import admin

from apps.projects.models import Project
from apps.projects.services import create_project, delete_project, update_project
from apps.ui.admin_site.object_permissions import ObjectPermissionsAdmin
from apps.ui.admin_site.scoped import ANY_PERMISSION
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


@admin.register(Project)
class ProjectAdmin(ObjectPermissionsAdmin):
    section, icon = "Configuration", "folder"
    view_permissions, edit_permission, project_field = ANY_PERMISSION, Permission.WORKSPACE_MANAGE, "pk"
    list_display = ("name", "slug")
    search_fields = ("name", "slug")
    ordering = ("name",)
    fields = ("workspace", "name", "slug")
    add_fields = editable_fields = ("name", "slug")
    removal_note = (
        "Its workflows, limits, requests for an increase and grants go too, and its waiting runs are cancelled. "
        "Past runs stay."
    )
    create = staticmethod(create_project)
    update = staticmethod(update_project)
    remove = staticmethod(delete_project)

    def may_add(self, access: Access) -> bool:
        return access.has(Permission.WORKSPACE_MANAGE)

    def may_remove(self, access: Access, row: Project) -> bool:
        return self.may_add(access)
