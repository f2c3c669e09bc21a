"""Audit entries as people read them. What is stored, exported and answered by the API is not touched."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import Max

from apps.audit.models import AuditEntry, audited_models, entity_types
from apps.limits.matrix import Scope
from apps.limits.models import Increase, Limit
from apps.ui.changes import changes_between
from apps.workflows.models import Workflow
from apps.workspaces.actors import Via

Values = Mapping[str, Any]

_DOORS = {
    Via.PAGE: "on a page",
    Via.ADMIN: "in the Django admin",
    Via.API: "through the API",
    Via.COMMAND: "by command",
}
# The alerts app lies above this one.
_THRESHOLD = "alert_threshold"


class EntryRow:
    def __init__(self, entry: AuditEntry, type_label: str, dollar_values: Iterable[str], limit: Values | None) -> None:
        """`limit` holds the values of the limit that an increase or a threshold belongs to."""
        self.entry, self.entity_type = entry, type_label
        self.door = _DOORS[Via(entry.via)]
        self.action = _action(entry)
        self.applies_to = subject_of(limit) if limit else applies_to(entry)
        # A threshold's values hold only its limit's id.
        named = {"limit": limit["name"]} if limit and entry.entity_type == _THRESHOLD else {}
        before = entry.before | named if entry.before else {}
        after = entry.after | named if entry.after else {}
        self.changes = changes_between(before, after, set(dollar_values))


def entry_rows(entries: Iterable[AuditEntry]) -> list[EntryRow]:
    entries, labels = list(entries), entity_types()
    dollar_values = {model.entity_type: model.dollar_values for model in audited_models()}
    limit_ids = _limit_ids(entries)
    limits = _newest_values(entries, limit_ids.values())
    return [
        EntryRow(
            entry,
            labels.get(entry.entity_type, entry.entity_type),
            dollar_values.get(entry.entity_type, ()),
            limits.get(limit_ids.get(entry.pk, 0)),
        )
        for entry in entries
    ]


def applies_to(entry: AuditEntry) -> str:
    """What tells a limit or a workflow from others of the same name."""
    if entry.entity_type == Limit.entity_type:
        return subject_of(entry.values)
    return f"Project {entry.values['project']}" if entry.entity_type == Workflow.entity_type else ""


def subject_of(limit: Values) -> str:
    return f"{Scope(limit['scope']).label} {limit['subject']}" if limit["subject"] else "The whole workspace"


def _action(entry: AuditEntry) -> str:
    if entry.values.get("accepted"):
        return "accepted"
    if entry.entity_type == Increase.entity_type and entry.after:
        status = entry.after["status"]
        if status != (entry.before or {}).get("status"):
            return str(Increase.Status(status).label).lower()
    return entry.action


def _limit_ids(entries: list[AuditEntry]) -> dict[int, int]:
    """By the id of each entry that is about a limit's increase or threshold."""
    increases = [entry for entry in entries if entry.entity_type == Increase.entity_type]
    records = Increase.history.filter(id__in=[entry.entity_id for entry in increases])
    limit_of = dict(records.values_list("id", "limit_id"))
    found = {entry.pk: limit_of.get(entry.entity_id) for entry in increases}
    found |= {entry.pk: entry.values["limit"] for entry in entries if entry.entity_type == _THRESHOLD}
    return {entry_id: limit_id for entry_id, limit_id in found.items() if limit_id}


def _newest_values(entries: list[AuditEntry], limit_ids: Iterable[int]) -> dict[int, Values]:
    """From the trail itself, since a limit may have been removed."""
    about_them = AuditEntry.objects.filter(
        workspace_id__in={entry.workspace_id for entry in entries},
        entity_type=Limit.entity_type,
        entity_id__in=set(limit_ids),
    )
    newest = about_them.values("entity_id").annotate(newest=Max("pk")).values("newest")
    return {entry.entity_id: entry.values for entry in AuditEntry.objects.filter(pk__in=newest)}
