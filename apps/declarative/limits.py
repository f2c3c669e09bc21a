"""A document's limits, of which there may be thousands: checked before the lock is taken, and written together."""

from collections.abc import Sequence
from typing import Any

from apps.declarative import rules
from apps.declarative.selectors import Export
from apps.limits import services
from apps.limits.amounts import read_amount
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.selectors import subject_named
from apps.workspaces import bulk
from apps.workspaces.access import Access


class LimitChanges:
    def __init__(self, access: Access, present: Export, steps: Sequence[rules.Step]) -> None:
        rows = {step.change.key: present.rows[id(step.old.entry)] for step in steps if step.old}
        services.load_subjects(list(rows.values()))
        self._removed: list[Limit] = []
        self._saved: list[tuple[Limit, dict[str, Any] | None]] = []
        self._created: list[tuple[Limit, rules.Item]] = []
        for step in steps:
            with rules.naming_refusals(step):
                self._add(access, rows.get(step.change.key), step.new)

    def _add(self, access: Access, limit: Any, item: rules.Item | None) -> None:
        if item is None:
            services.require_editing(access, limit)
            self._removed.append(limit)
            return
        entry = item.entry
        values: dict[str, Any] = item.values | {"maximum": read_amount(entry.kind, item.values["maximum"], "maximum")}
        if limit:
            self._saved.append((limit, limit.audit_values()))
            services.change_limit(access, limit, values)
        else:
            place = {"kind": entry.kind.value, "scope": entry.scope.value, "period": entry.period or ""}
            limit = services.new_limit(access, **place, **values)
            self._saved.append((limit, None))
            self._created.append((limit, item))

    def remove(self, access: Access) -> None:
        services.delete_limits(access, self._removed)

    def save(self, access: Access) -> None:
        """Once all that they can apply to has been saved."""
        if self._created:
            configuration = Reading(access.workspace_id).configuration
            for limit, item in self._created:
                with rules.placed_at(item.attr):
                    services.apply_to(access, limit, subject_named(configuration, limit.scope, item.entry.subject))
            services.load_subjects([limit for limit, _ in self._created])
        bulk.save_all(self._saved)
