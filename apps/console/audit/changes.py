"""An audit entry's before and after, side by side."""

import json
import re
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone
from django.utils.text import capfirst

from apps.audit.models import AuditEntry, entity_types
from apps.workspaces.actors import ActorKind, Via

_DOORS = {
    Via.PAGE: "on a page",
    Via.ADMIN: "in the Django admin",
    Via.API: "through the API",
    Via.COMMAND: "by command",
}
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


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
            Change(capfirst(name.replace("_", " ")), _as_text(name, old), _as_text(name, new), is_code)
            for name in before | after
            for old, new in [(before.get(name), after.get(name))]
            if old != new
            for is_code in [_is_nested(old) or _is_nested(new)]
        ]


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(each, str) for each in value))


def _as_text(name: str, value: Any) -> str:
    if _is_nested(value):
        return json.dumps(value, indent=2, ensure_ascii=False)
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case int():
            return f"{value:,}"
        case str() if name.endswith(("_at", "until")) and _MOMENT.fullmatch(value):
            return f"{timezone.localtime(datetime.fromisoformat(value)):%Y-%m-%d %H:%M:%S %Z}"
        case list():
            return ", ".join(value)
    return str(value)
