"""Turns each of django-simple-history's records into an entry of the workspace's audit trail."""

from datetime import datetime
from typing import Any

from django.dispatch import receiver
from simple_history.signals import post_create_historical_record

from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.workspaces.actors import editor
from apps.workspaces.models import Audited

Values = dict[str, Any] | None


@receiver(post_create_historical_record)
def _record(instance: Any, history_instance: Any, **_: Any) -> None:
    action, before, after = _change(instance, history_instance)
    if before != after:
        chain.append(entry_for(instance, history_instance.history_date, action, before, after))


def entry_for(instance: Audited, at: datetime, action: str, before: Values, after: Values) -> AuditEntry:
    actor = editor.get()
    assert actor is not None
    return chain.ENTRIES.new(
        workspace_id=instance.workspace_id,  # type: ignore[attr-defined]
        at=at,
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


def _change(instance: Any, record: Any) -> tuple[AuditEntry.Action, Values, Values]:
    """What was done, with the values before and after."""
    if record.history_type == "-" or instance.is_removed:
        return AuditEntry.Action.REMOVED, instance.audit_values(), None
    is_new = record.history_type == "+"
    earlier = (
        None if is_new else instance.history.filter(history_id__lt=record.history_id).order_by("history_id").last()
    )
    if earlier is None:
        return AuditEntry.Action.CREATED, None, instance.audit_values()
    return AuditEntry.Action.CHANGED, earlier.instance.audit_values(), instance.audit_values()
