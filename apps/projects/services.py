from collections.abc import Mapping, Sequence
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
    with editing(access) as access:
        project = new_project(access, slug=slug, name=name)
        subjects.save_with_unique_slug(project, workspace_id=access.workspace_id)
        return project


def new_project(access: Access, *, slug: str, name: str = "") -> Project:
    """Unsaved, and not yet validated."""
    access.require(Permission.WORKSPACE_MANAGE)
    return Project(workspace_id=access.workspace_id, slug=slug, name=name or slug)


def update_project(access: Access, project: Project, **changes: Any) -> Project:
    with editing(access) as access:
        project = fresh(access, project)
        if change_project(access, project, changes):
            subjects.save_with_unique_slug(project, workspace_id=access.workspace_id)
        return project


def change_project(access: Access, project: Project, changes: Mapping[str, Any]) -> bool:
    """Makes the changes without validating or saving them, and returns whether there were any."""
    access.require(Permission.WORKSPACE_MANAGE, project.pk)
    changed = apply_changes(project, changes, {"slug", "name"})
    if "slug" in changed:
        access.require(Permission.WORKSPACE_MANAGE)  # slugs are the workspace's to give out
        subjects.announce_rerouting(access, project)
    return bool(changed)


def delete_project(access: Access, project: Project) -> None:
    with editing(access) as access:
        delete_projects(access, [fresh(access, project)])


def delete_projects(access: Access, projects: Sequence[Project]) -> None:
    """Inside an edit, for rows that are up to date."""
    access.require(Permission.WORKSPACE_MANAGE)
    drop_project_grants(projects)
    subjects.remove(access, *projects)
