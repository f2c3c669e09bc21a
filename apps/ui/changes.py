"""Two sets of audit values side by side, for the audit trail and for the Django admin's History."""

import json
import re
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone
from django.utils.text import capfirst

from apps.core import money

_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")


class Change(NamedTuple):
    field: str
    before: str
    after: str
    is_code: bool


def changes_between(
    before: Mapping[str, Any], after: Mapping[str, Any], dollar_values: Collection[str] = ()
) -> list[Change]:
    changes = []
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if old != new:
            was, now = (_as_text(name, value, name in dollar_values) for value in (old, new))
            changes.append(Change(capfirst(name.replace("_", " ")), was, now, _is_nested(old) or _is_nested(new)))
    return changes


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and not all(isinstance(each, str) for each in value))


def _as_text(name: str, value: Any, may_be_dollars: bool) -> str:
    if _is_nested(value):
        return json.dumps(value, indent=2, ensure_ascii=False)
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case int():
            return f"{value:,}"
        case str() if may_be_dollars:
            return money.show_exact(money.parse(value, largest=2**63))
        case str() if name.endswith(("_at", "until")) and _MOMENT.fullmatch(value):
            return f"{timezone.localtime(datetime.fromisoformat(value)):%Y-%m-%d %H:%M:%S %Z}"
        case list():
            return ", ".join(value)
    return str(value)
