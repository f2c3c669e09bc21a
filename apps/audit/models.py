from typing import Any

from django.apps import apps
from django.db import models
from django.db.models.functions import Lower
from django.utils.text import capfirst

from apps.workspaces.actors import ActorKind, Via
from apps.workspaces.models import Audited, Workspace


def audited_models() -> list[type[Audited]]:
    return [model for model in apps.get_models() if issubclass(model, Audited)]


def entity_types() -> dict[str, str]:
    return dict(sorted((model.entity_type, capfirst(str(model._meta.verbose_name))) for model in audited_models()))


class AuditEntry(models.Model):
    """One history record, as an auditor reads it. It names things by value, so that it outlives them."""

    class Action(models.TextChoices):
        CREATED = "created"
        CHANGED = "changed"
        REMOVED = "removed"

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+", db_index=False)
    number = models.BigIntegerField()  # 1, 2, 3, ... in its workspace
    at = models.DateTimeField()
    actor = models.CharField(max_length=254)
    actor_kind = models.CharField(max_length=16, choices=ActorKind)
    actor_id = models.BigIntegerField(null=True)
    via = models.CharField(max_length=16, choices=Via)
    action = models.CharField(max_length=16, choices=Action)
    entity_type = models.CharField(max_length=32, choices=entity_types)
    entity_id = models.BigIntegerField()
    entity_name = models.TextField()
    project_id = models.BigIntegerField(null=True)
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    digest = models.CharField(max_length=64)

    class Meta:
        verbose_name_plural = "audit entries"
        constraints = [models.UniqueConstraint(fields=["workspace", "number"], name="audit_entry_number")]
        indexes = [
            models.Index(fields=["workspace", "id"], name="audit_newest"),
            # One for each filter, so that none reads the whole trail to find its page.
            models.Index(fields=["workspace", "entity_type", "id"], name="audit_entity_type"),
            models.Index(fields=["workspace", "entity_id", "id"], name="audit_entity_id"),
            models.Index(fields=["workspace", "project_id", "id"], name="audit_project"),
            models.Index(fields=["workspace", "at", "id"], name="audit_time"),
            models.Index("workspace", Lower("actor"), "id", name="audit_actor"),
        ]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.entity_name}"

    @property
    def actor_label(self) -> str:
        return f"API key {self.actor}" if self.actor_kind == ActorKind.KEY else self.actor

    @property
    def values(self) -> dict[str, Any]:
        """The last that the entity had."""
        return self.after or self.before or {}


class ChainHead(models.Model):
    """Where a workspace's chain ends, so that entries cut from the end are missed."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, primary_key=True, related_name="+")
    number = models.BigIntegerField(default=0)
    digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"{self.number}:{self.digest}"
