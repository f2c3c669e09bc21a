from typing import Any

from apps.core.validation import apply_changes
from apps.projects.models import Project
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services import subjects
from apps.workspaces.services.grants import drop_project_grants


def create_project(access: Access, *, slug: str, name: str = "") -> Project:
    with editing(access, Permission.WORKSPACE_MANAGE) as access:
        project = Project(workspace_id=access.workspace_id, slug=slug, name=name or slug)
        subjects.save_with_unique_slug(project, workspace_id=access.workspace_id)
        return project


def update_project(access: Access, project: Project, **changes: Any) -> Project:
    with editing(access) as access:
        project = fresh(access, project)
        access.require(Permission.WORKSPACE_MANAGE, project.pk)
        changed = apply_changes(project, changes, {"slug", "name"})
        if "slug" in changed:
            access.require(Permission.WORKSPACE_MANAGE)  # slugs are the workspace's to give out
            subjects.announce_rerouting(access, project)
        if changed:
            subjects.save_with_unique_slug(project, workspace_id=access.workspace_id)
        return project


def delete_project(access: Access, project: Project) -> None:
    with editing(access) as access:
        project = fresh(access, project)
        access.require(Permission.WORKSPACE_MANAGE)
        drop_project_grants(project)
        subjects.remove(access, project)
