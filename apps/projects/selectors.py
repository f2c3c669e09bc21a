from django.db.models import QuerySet

from apps.core.errors import Forbidden
from apps.projects.models import Project
from apps.workspaces.access import Access
from apps.workspaces.selectors import one


def visible_projects(access: Access) -> QuerySet[Project]:
    """Any permission on a project shows that it exists."""
    return Project.objects.filter(access.rows_with(None, "pk"), deleted_at=None)


def project_by_slug(access: Access, slug: str) -> Project:
    projects = Project.objects.filter(workspace_id=access.workspace_id, slug=slug, deleted_at=None)
    project = one(projects, f"project {slug!r}")
    if not (access.on_workspace or project.pk in access.on_projects):
        raise Forbidden("This takes a role on the project or the workspace.")
    return project
