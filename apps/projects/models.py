from django.db import models

from apps.core.validation import name_field, slug_field
from apps.workspaces.models import Removable
from apps.workspaces.permissions import MODEL_PERMISSIONS


class Project(Removable):
    entity_type = "project"
    audit_fields = ("slug", "name")

    slug = slug_field()
    name = name_field()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "slug"], condition=models.Q(deleted_at=None), name="project_slug"
            )
        ]
        permissions = MODEL_PERMISSIONS

    @property
    def audit_project_id(self) -> int:
        return self.pk
