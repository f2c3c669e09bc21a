"""Turns each of django-simple-history's records into an entry of the workspace's audit trail."""

from typing import Any

from django.dispatch import receiver
from simple_history.signals import post_create_historical_record

from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.workspaces.actors import editor


@receiver(post_create_historical_record)
def _record(instance: Any, history_instance: Any, **_: Any) -> None:
    actor = editor.get()
    assert actor is not None
    earlier = instance.history.filter(history_id__lt=history_instance.history_id).order_by("-history_id").first()
    if history_instance.history_type == "-" or instance.is_removed:
        action, before, after = AuditEntry.Action.REMOVED, instance.audit_values(), None
    elif earlier is None:
        action, before, after = AuditEntry.Action.CREATED, None, instance.audit_values()
    else:
        action, before, after = (
            AuditEntry.Action.CHANGED,
            earlier.instance.audit_values(),
            instance.audit_values(),
        )
    if before != after:
        chain.append(
            AuditEntry(
                workspace_id=instance.workspace_id,
                at=history_instance.history_date,
                actor=actor.name,
                actor_kind=actor.kind,
                actor_id=actor.user_id,
                via=actor.via,
                action=action,
                entity_type=instance.entity_type,
                entity_id=instance.pk,
                entity_name=str(instance),
                project_id=instance.audit_project_id,
                before=before,
                after=after,
            )
        )
