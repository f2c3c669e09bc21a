from typing import Any

from django.db import models

from apps.core.validation import name_field, slug_field
from apps.projects.models import Project
from apps.workspaces.models import Removable


class Workflow(Removable):
    entity_type = "workflow"

    project = models.ForeignKey(Project, models.PROTECT, related_name="workflows")
    slug = slug_field()
    name = name_field()
    supervisor = models.BooleanField(
        default=False, help_text="Its runs are never skipped, held or stopped by limits, and take no slot."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "slug"], condition=models.Q(deleted_at=None), name="workflow_slug"
            )
        ]

    @property
    def path(self) -> str:
        return f"{self.project.slug}/{self.slug}"

    @property
    def audit_project_id(self) -> int:
        return self.project_id

    def audit_values(self) -> dict[str, Any]:
        return {
            "project": self.project.slug,
            "slug": self.slug,
            "name": self.name,
            "supervisor": self.supervisor,
        }
