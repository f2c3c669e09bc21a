"""A document's limits, of which there may be thousands: checked before the lock is taken, and written together."""

from collections.abc import Sequence
from typing import Any

from django.db.models import prefetch_related_objects

from apps.alerts.models import Threshold
from apps.audit import bulk
from apps.declarative import rules
from apps.declarative.selectors import Export
from apps.limits import services
from apps.limits.amounts import read_amount
from apps.limits.meter import Reading
from apps.limits.models import Increase, Limit
from apps.limits.selectors import subject_named
from apps.workspaces.access import Access


class LimitChanges:
    def __init__(self, access: Access, present: Export, steps: Sequence[rules.Step]) -> None:
        rows = {step.change.key: present.rows[id(step.old.entry)] for step in steps if step.old}
        _load_subjects(list(rows.values()))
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
        if not self._removed:
            return
        with_dependents = {
            limit_id
            for model in (Increase, Threshold)
            for limit_id in model.objects.filter(workspace_id=access.workspace_id).values_list("limit_id", flat=True)
        }
        for limit in self._removed:
            if limit.pk in with_dependents:
                services.delete_limit(access, limit.pk)
        bulk.delete_all([limit for limit in self._removed if limit.pk not in with_dependents])

    def save(self, access: Access) -> None:
        """Once all that they can apply to has been saved."""
        if self._created:
            configuration = Reading(access.workspace_id).configuration
            for limit, item in self._created:
                with rules.placed_at(item.attr):
                    services.apply_to(access, limit, subject_named(configuration, limit.scope, item.entry.subject))
            _load_subjects([limit for limit, _ in self._created])
        bulk.save_all(self._saved)


def _load_subjects(limits: list[Limit]) -> None:
    """Audit entries name them."""
    prefetch_related_objects(limits, "project", "workflow__project", "llm_model")
