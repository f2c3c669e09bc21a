from collections.abc import Mapping, Sequence
from typing import Any

from django.dispatch import receiver

from apps.core.validation import apply_changes
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workflows.selectors import workflows_of
from apps.workspaces import signals
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services import subjects


def create_workflow(
    access: Access, project: Project, *, slug: str, name: str = "", supervisor: bool = False
) -> Workflow:
    with editing(access) as access:
        workflow = new_workflow(access, fresh(access, project), slug=slug, name=name, supervisor=supervisor)
        subjects.save_with_unique_slug(workflow, project_id=project.pk)
        return workflow


def new_workflow(access: Access, project: Project, *, slug: str, name: str, supervisor: bool) -> Workflow:
    """Unsaved, and not yet validated."""
    access.require(Permission.WORKSPACE_MANAGE, project.pk)
    if supervisor:
        access.require(Permission.LIMIT_EDIT)
    return Workflow(
        workspace_id=access.workspace_id, project=project, slug=slug, name=name or slug, supervisor=supervisor
    )


def update_workflow(access: Access, workflow: Workflow, **changes: Any) -> Workflow:
    with editing(access) as access:
        workflow = fresh(access, workflow)
        if change_workflow(access, workflow, changes):
            subjects.save_with_unique_slug(workflow, project_id=workflow.project_id)
        return workflow


def change_workflow(access: Access, workflow: Workflow, changes: Mapping[str, Any]) -> bool:
    """Makes the changes without validating or saving them, and returns whether there were any."""
    access.require(Permission.WORKSPACE_MANAGE, workflow.project_id)
    changed = apply_changes(workflow, changes, {"slug", "name", "supervisor"})
    # Giving a supervisor another workflow's slug would take that one's runs out of every limit.
    if "supervisor" in changed or ("slug" in changed and workflow.supervisor):
        access.require(Permission.LIMIT_EDIT)
    if "slug" in changed:
        subjects.announce_rerouting(access, workflow)
    return bool(changed)


def delete_workflow(access: Access, workflow: Workflow) -> None:
    with editing(access) as access:
        delete_workflows(access, [fresh(access, workflow)])


def delete_workflows(access: Access, workflows: Sequence[Workflow]) -> None:
    """Inside an edit, for rows that are up to date."""
    for workflow in workflows:
        access.require(Permission.WORKSPACE_MANAGE, workflow.project_id)
    subjects.remove(access, *workflows)


@receiver(signals.removing, sender=Project)
def _delete_with_project(instances: Sequence[Project], access: Access, **_: Any) -> None:
    workflows = Workflow.objects.filter(project__in=instances, deleted_at=None)
    delete_workflows(access, list(workflows.select_related("project").order_by("pk")))


@receiver(signals.rerouting, sender=Project)
def _reroute_with_project(instances: Sequence[Project], access: Access, **_: Any) -> None:
    for project in instances:
        subjects.announce_rerouting(access, *workflows_of(project))
