"""What is configured now, as far as the actor may see it."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from apps.core.database import snapshot
from apps.declarative.documents import Config, LimitEntry, ModelEntry, PolicyEntry, ProjectEntry, WorkflowEntry
from apps.declarative.reading import maximum_as_written
from apps.limits.matrix import Period, Scope
from apps.limits.meter import Reading
from apps.limits.selectors import may_edit, may_read
from apps.llm_models.selectors import models_of
from apps.policies.selectors import visible_policies
from apps.projects.selectors import visible_projects
from apps.workflows.models import Workflow
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_SEE_LIMITS = (Permission.LIMIT_READ, Permission.LIMIT_EDIT)


@dataclass
class Export:
    config: Config
    # The row behind each entry, by the entry's `id()`.
    rows: dict[int, Any] = field(default_factory=dict)

    def add(self, entry: Any, row: Any) -> Any:
        self.rows[id(entry)] = row
        return entry


def export(access: Access) -> Config:
    with snapshot():
        return export_with_rows(access).config


def export_with_rows(access: Access) -> Export:
    """Sorted here, since the two databases order text differently."""
    found = Export(config := Config(partial=not access.on_workspace))
    projects = {
        project.pk: found.add(ProjectEntry(slug=project.slug, name=project.name, workflows=[]), project)
        for project in _by_slug(visible_projects(access))
    }
    config.projects = list(projects.values())
    for workflow in _by_slug(
        Workflow.objects.filter(access.rows_with(None), deleted_at=None).select_related("project")
    ):
        entry = WorkflowEntry(slug=workflow.slug, name=workflow.name, supervisor=workflow.supervisor)
        projects[workflow.project_id].workflows.append(found.add(entry, workflow))
    config.models = [
        found.add(ModelEntry(slug=model.slug, name=model.name, matches=model.matches), model)
        for model in _by_slug(models_of(access.workspace_id).exclude(workspace=None))
    ]
    if any(map(access.has_anywhere, _SEE_LIMITS)):
        config.partial |= not any(map(access.has, _SEE_LIMITS))
        config.limits = sorted(_limits(access, found), key=_place)
    if access.has(Permission.POLICY_READ) or access.has(Permission.POLICY_EDIT):
        config.policies = [
            found.add(msgspec.convert(policy.published | {"slug": policy.slug}, PolicyEntry), policy)
            for policy in _by_slug(visible_policies(access))
            if policy.published
        ]
    return found


def _by_slug(rows: Any) -> list[Any]:
    return sorted(rows, key=lambda row: row.slug)


def _limits(access: Access, found: Export) -> list[LimitEntry]:
    configuration = Reading(access.workspace_id).configuration
    entries = []
    for cap in configuration.caps.values():
        if may_read(access, cap.subject) or may_edit(access, cap.subject):
            limit = configuration.saved_limit(cap)
            values = limit.public_values(cap.subject.path)
            values["maximum"] = maximum_as_written(limit.kind, limit.maximum)
            entries.append(found.add(msgspec.convert(values, LimitEntry), limit))
    return entries


def _place(limit: LimitEntry) -> tuple[int, str, str, int]:
    return Scope.values.index(limit.scope), limit.subject or "", limit.kind, Period.values.index(limit.period or "")
