"""An audit entry's before and after, side by side."""

import json
from typing import Any, NamedTuple

from django.utils.text import capfirst

from apps.audit.models import AuditEntry, entity_types
from apps.workspaces.actors import ActorKind, Via

_DOORS = {
    Via.PAGE: "on a page",
    Via.ADMIN: "in the Django admin",
    Via.API: "through the API",
    Via.COMMAND: "by command",
}


class Change(NamedTuple):
    field: str
    before: str
    after: str
    is_code: bool


class EntryRow:
    def __init__(self, entry: AuditEntry, type_labels: dict[str, str] | None = None) -> None:
        self.entry = entry
        self.entity_type = (type_labels or entity_types()).get(entry.entity_type, entry.entity_type)
        self.actor = f"API key {entry.actor}" if entry.actor_kind == ActorKind.KEY else entry.actor
        self.door = _DOORS[Via(entry.via)]
        before, after = entry.before or {}, entry.after or {}
        self.changes = [
            Change(capfirst(name.replace("_", " ")), _as_text(old), _as_text(new), _is_nested(old) or _is_nested(new))
            for name in before | after
            for old, new in [(before.get(name), after.get(name))]
            if old != new
        ]


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(each, str) for each in value))


def _as_text(value: Any) -> str:
    if _is_nested(value):
        return json.dumps(value, indent=2, ensure_ascii=False)
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case int():
            return f"{value:,}"
        case list():
            return ", ".join(value)
    return str(value)
