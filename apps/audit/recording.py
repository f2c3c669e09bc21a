"""Turns each of django-simple-history's records into an entry of the workspace's audit trail."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.dispatch import receiver
from simple_history.signals import post_create_historical_record

from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.workspaces.actors import editor
from apps.workspaces.bulk import Change
from apps.workspaces.signals import changed_in_bulk

Action = AuditEntry.Action


@receiver(post_create_historical_record)
def _record(instance: Any, history_instance: Any, **_: Any) -> None:
    _record_all([_change(instance, history_instance)], history_instance.history_date)


@receiver(changed_in_bulk)
def _record_all(changes: Sequence[Change], at: datetime, **_: Any) -> None:
    actor = editor.get()
    assert actor is not None
    entries = [
        chain.ENTRIES.new(
            workspace_id=row.workspace_id,
            at=at,
            actor=actor.name,
            actor_kind=actor.kind,
            actor_id=actor.user_id,
            via=actor.via,
            action=Action.REMOVED if after is None else Action.CREATED if before is None else Action.CHANGED,
            entity_type=row.entity_type,
            entity_id=row.pk,
            entity_name=str(row),
            project_id=row.audit_project_id,
            before=before,
            after=after,
        )
        for row, before, after in changes
        if before != after
    ]
    if entries:
        chain.append(*entries)


def _change(instance: Any, record: Any) -> Change:
    if record.history_type == "-" or instance.is_removed:
        return Change(instance, instance.audit_values(), None)
    is_new = record.history_type == "+"
    earlier = (
        None if is_new else instance.history.filter(history_id__lt=record.history_id).order_by("history_id").last()
    )
    return Change(instance, earlier and earlier.instance.audit_values(), instance.audit_values())
