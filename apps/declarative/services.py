"""Applies a document through the services that pages and the API use, each of which checks its own permission."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import groupby, islice
from typing import Any

from apps.core.database import snapshot
from apps.core.errors import Conflict, Invalid, TooLarge
from apps.declarative import rules, selectors
from apps.declarative.documents import Config, ConfigDifference
from apps.declarative.limits import LimitChanges
from apps.llm_models import services as llm_models
from apps.llm_models.warnings import ModelChanges
from apps.policies import services as policies
from apps.policies.definitions import definition_from
from apps.policies.selectors import visible_policies
from apps.projects import services as projects
from apps.projects.selectors import project_by_slug
from apps.workflows import services as workflows
from apps.workspaces.access import Access, confirmed
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked, peek
from apps.workspaces.permissions import Permission

# Runs wait while a document is applied.
MOST_CHANGES = 2500

_UPDATE: dict[str, Callable[..., Any]] = {
    "project": projects.update_project,
    "workflow": workflows.update_workflow,
    "model": llm_models.update_model,
}
_REMOVE: dict[str, Callable[..., None]] = {
    "project": projects.delete_project,
    "workflow": workflows.delete_workflow,
    "model": llm_models.delete_model,
    "policy": lambda access, policy: policies.delete_policy(access, policy.slug),
}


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
                plan = _Plan(access, wanted, config, prune=prune)
            if plan.steps:
                with suppress(_Undo), locked(access.workspace_id) as lock:
                    if lock.config_version != plan.config_version:
                        raise _Outdated
                    with editing(access) as editor:
                        plan.carry_out(editor, may_restart=confirm_restart or dry_run)
                        if dry_run:
                            raise _Undo
            break
    return ConfigDifference(applied=not dry_run, changes=[step.change for step in plan.steps])


class _Plan:
    """All the reading, comparing and checking that needs no lock. It holds for one version of the configuration."""

    def __init__(self, access: Access, wanted: dict[rules.Key, rules.Item], config: Config, *, prune: bool) -> None:
        lock = peek(access.workspace_id)
        self.config_version, access = lock.config_version, confirmed(access, lock)
        self._present = selectors.export_with_rows(access)
        needed = rules.steps_between(rules.items_of(self._present.config), wanted, config, prune=prune)
        self.steps = list(islice(needed, MOST_CHANGES))
        if further := sum(1 for _ in needed):  # counted and not kept, since there may be very many
            changes = len(self.steps) + further
            raise TooLarge(f"This makes {changes:,} changes. Apply at most {MOST_CHANGES:,} at a time.")
        self._limits = LimitChanges(access, self._present, self._steps_of("limit"))

    def _steps_of(self, type: str) -> list[rules.Step]:
        return [step for step in self.steps if step.change.type == type]

    def carry_out(self, access: Access, *, may_restart: bool) -> None:
        writer = _Writer(access, self._present, may_restart)
        model_changes = ModelChanges(access.workspace_id) if self._steps_of("model") else None
        for (type, is_removal), steps in groupby(self.steps, lambda step: (step.change.type, step.new is None)):
            if type == "limit":
                (self._limits.remove if is_removal else self._limits.save)(access)
            else:
                for step in steps:
                    writer.take(step)
        # Warnings are about the document as a whole, since a later step may undo what an earlier one did.
        warnings = model_changes.warnings() if model_changes else {}
        for step in self._steps_of("model"):
            step.change.warnings = warnings.get(step.change.key, [])


class _Writer:
    def __init__(self, access: Access, present: selectors.Export, may_restart: bool) -> None:
        self.access, self.present, self.may_restart = access, present, may_restart

    def take(self, step: rules.Step) -> None:
        row = self.present.rows[id(step.old.entry)] if step.old else None
        with rules.naming_refusals(step):
            if step.new is None:
                _REMOVE[step.change.type](self.access, row)
            elif step.change.type == "policy":
                self._publish(step.new)
            elif row:
                _UPDATE[step.change.type](self.access, row, **step.new.values)
            else:
                self._create(step.change.type, step.new)

    def _create(self, type: str, item: rules.Item) -> None:
        access, entry, values = self.access, item.entry, item.values
        if type == "project":
            projects.create_project(access, slug=entry.slug, **values)
        elif type == "workflow":
            assert item.owner
            workflows.create_workflow(access, project_by_slug(access, item.owner[1]), slug=entry.slug, **values)
        else:
            llm_models.create_model(access, slug=entry.slug, **values)

    def _publish(self, item: rules.Item) -> None:
        access, slug = self.access, item.entry.slug
        access.require(Permission.POLICY_EDIT)
        former = visible_policies(access).filter(slug=slug).first()
        policies.save_draft(access, slug, definition_from(item.values))
        try:
            policies.publish(access, slug, confirm_restart=self.may_restart)
        except Conflict as refusal:
            refusal.attr = "counters"
            raise
        if former and former.has_unpublished_changes:  # someone's work in progress stays the draft
            policies.save_draft(access, slug, former.draft_definition)
