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
        project = fresh(access, project)
        access.require(Permission.WORKSPACE_MANAGE, project.pk)
        if supervisor:
            access.require(Permission.LIMIT_EDIT)
        workflow = Workflow(
            workspace_id=access.workspace_id,
            project=project,
            slug=slug,
            name=name or slug,
            supervisor=supervisor,
        )
        subjects.save_with_unique_slug(workflow, project_id=project.pk)
        return workflow


def update_workflow(access: Access, workflow: Workflow, **changes: Any) -> Workflow:
    with editing(access) as access:
        workflow = fresh(access, workflow)
        access.require(Permission.WORKSPACE_MANAGE, workflow.project_id)
        changed = apply_changes(workflow, changes, {"slug", "name", "supervisor"})
        # Giving a supervisor another workflow's slug would take that one's runs out of every limit.
        if "supervisor" in changed or ("slug" in changed and workflow.supervisor):
            access.require(Permission.LIMIT_EDIT)
        if "slug" in changed:
            subjects.announce_rerouting(access, workflow)
        if changed:
            subjects.save_with_unique_slug(workflow, project_id=workflow.project_id)
        return workflow


def delete_workflow(access: Access, workflow: Workflow) -> None:
    with editing(access) as access:
        workflow = fresh(access, workflow)
        access.require(Permission.WORKSPACE_MANAGE, workflow.project_id)
        subjects.remove(access, workflow)


@receiver(signals.removing, sender=Project)
def _delete_with_project(instance: Project, access: Access, **_: Any) -> None:
    for workflow in workflows_of(instance):
        delete_workflow(access, workflow)


@receiver(signals.rerouting, sender=Project)
def _reroute_with_project(instance: Project, access: Access, **_: Any) -> None:
    for workflow in workflows_of(instance):
        subjects.announce_rerouting(access, workflow)
