from django.db.models import QuerySet

from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces.selectors import one


def workflows_of(project: Project) -> QuerySet[Workflow]:
    return project.workflows.filter(deleted_at=None)


def workflow_by_slug(project: Project, slug: str) -> Workflow:
    return one(workflows_of(project).filter(slug=slug), f"workflow '{project.slug}/{slug}'")
