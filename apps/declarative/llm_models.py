"""A document's models: checked before the lock is taken, and written together."""

from collections.abc import Sequence

from apps.core.validation import check
from apps.declarative import rules
from apps.declarative.selectors import Export
from apps.llm_models import services
from apps.llm_models.models import LlmModel
from apps.workspaces import bulk
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class LlmModelChanges:
    """No slug can clash: a document changes none, and everyone sees all models."""

    def __init__(self, access: Access, present: Export, steps: Sequence[rules.Step]) -> None:
        self._removed: list[tuple[LlmModel, rules.Step]] = []
        self._saved: list[tuple[LlmModel, bulk.Values]] = []
        for step in steps:
            with rules.naming_refusals(step):
                access.require(Permission.WORKSPACE_MANAGE)
                if step.old is None:
                    assert step.new is not None
                    model, before = services.new_model(access, slug=step.change.key, **step.new.values), None
                else:
                    model = present.rows[id(step.old.entry)]
                    if step.new is None:
                        self._removed.append((model, step))
                        continue
                    before = model.audit_values()
                    services.change_model(access, model, step.new.values)
                check(model)
                self._saved.append((model, before))

    def remove(self, access: Access) -> None:
        with rules.naming_refusals(self._removed[0][1]):
            services.delete_models(access, [model for model, _ in self._removed])

    def save(self, access: Access) -> None:
        bulk.save_all(self._saved)
