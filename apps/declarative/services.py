"""Applies a document through the services that pages and the API use, each of which checks its own permission."""

from contextlib import nullcontext, suppress
from itertools import groupby, islice

from apps.core.database import snapshot
from apps.core.errors import Invalid, TooLarge
from apps.declarative import rules, selectors
from apps.declarative.documents import Config, ConfigDifference
from apps.declarative.limits import LimitChanges
from apps.declarative.llm_models import LlmModelChanges
from apps.declarative.policies import PolicyChanges
from apps.declarative.projects import ProjectChanges
from apps.llm_models.warnings import ModelChanges
from apps.workspaces.access import Access, confirmed
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked, peek

# Runs wait while a document is applied.
MOST_CHANGES = 2500


class _Undo(Exception):
    pass


class _Outdated(Exception):
    pass


def apply(
    access: Access, config: Config, *, dry_run: bool = False, prune: bool = False, confirm_restart: bool = False
) -> ConfigDifference:
    """All or nothing. A dry run does it all and undoes it, so that it meets the refusals that applying would."""
    if prune and config.partial:
        detail = "This was exported with a key that sees only part of the workspace, so pruning would remove the rest."
        raise Invalid(detail, attr="partial")
    wanted = rules.items_of(config)
    # Twice it is compared without the lock. If others edit the workspace both times, it is compared under the lock.
    for comparing in (nullcontext(), nullcontext(), locked(access.workspace_id)):
        with suppress(_Outdated), comparing:
            with snapshot():
                plan = _Plan(access, wanted, config, prune=prune, may_restart=confirm_restart or dry_run)
            if plan.steps:
                with suppress(_Undo), locked(access.workspace_id) as lock:
                    if lock.config_version != plan.config_version:
                        raise _Outdated
                    with editing(access) as editor:
                        plan.carry_out(editor)
                        if dry_run:
                            raise _Undo
            break
    plan.add_warnings()
    return ConfigDifference(applied=not dry_run, changes=[step.change for step in plan.steps])


class _Plan:
    """All the reading, comparing and checking that needs no lock. It holds for one version of the configuration."""

    def __init__(
        self, access: Access, wanted: dict[rules.Key, rules.Item], config: Config, *, prune: bool, may_restart: bool
    ) -> None:
        lock = peek(access.workspace_id)
        self.config_version, access = lock.config_version, confirmed(access, lock)
        self._present = selectors.export_with_rows(access)
        needed = rules.steps_between(rules.items_of(self._present.config), wanted, config, prune=prune)
        self.steps = list(islice(needed, MOST_CHANGES))
        if further := sum(1 for _ in needed):  # counted and not kept, since there may be very many
            changes = len(self.steps) + further
            raise TooLarge(f"This makes {changes:,} changes. Apply at most {MOST_CHANGES:,} at a time.")
        self._projects = ProjectChanges(access, self._present, self._steps_of("project", "workflow"))
        self._others: dict[str, LlmModelChanges | LimitChanges | PolicyChanges] = {
            "model": LlmModelChanges(access, self._present, self._steps_of("model")),
            "limit": LimitChanges(access, self._present, self._steps_of("limit")),
            "policy": PolicyChanges(access, self._steps_of("policy"), may_restart=may_restart),
        }
        self._model_changes = ModelChanges(access.workspace_id) if self._steps_of("model") else None

    def _steps_of(self, *types: str) -> list[rules.Step]:
        return [step for step in self.steps if step.change.type in types]

    def carry_out(self, access: Access) -> None:
        for (type, is_removal), _ in groupby(self.steps, lambda step: (step.change.type, step.new is None)):
            if changes := self._others.get(type):
                (changes.remove if is_removal else changes.save)(access)
            else:
                self._projects.remove(access, type) if is_removal else self._projects.save(type)
        if self._model_changes:
            self._model_changes.read_outcome()

    def add_warnings(self) -> None:
        """They are about the document as a whole, since a later step may undo what an earlier one did."""
        warnings = self._model_changes.warnings() if self._model_changes else {}
        for step in self._steps_of("model"):
            step.change.warnings = warnings.get(step.change.key, [])
