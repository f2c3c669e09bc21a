"""Applies a document through the services that pages and the API use, each of which checks its own permission."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from apps.core.errors import Conflict, Invalid, Refusal, TooLarge
from apps.declarative import rules, selectors
from apps.declarative.documents import Config, ConfigDifference
from apps.limits import services as limits
from apps.limits.amounts import read_amount
from apps.limits.configuration import Configuration
from apps.limits.meter import Reading
from apps.limits.selectors import subject_named
from apps.llm_models import services as llm_models
from apps.llm_models.warnings import ModelChanges
from apps.policies import services as policies
from apps.policies.definitions import definition_from
from apps.policies.selectors import visible_policies
from apps.projects import services as projects
from apps.projects.selectors import project_by_slug
from apps.workflows import services as workflows
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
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
    "limit": lambda access, limit: limits.delete_limit(access, limit.pk),
    "policy": lambda access, policy: policies.delete_policy(access, policy.slug),
}


class _Undo(Exception):
    pass


def apply(
    access: Access, config: Config, *, dry_run: bool = False, prune: bool = False, confirm_restart: bool = False
) -> ConfigDifference:
    """All or nothing. A dry run does it all and undoes it, so that it meets the refusals that applying would."""
    if prune and config.partial:
        detail = "This was exported with a key that sees only part of the workspace, so pruning would remove the rest."
        raise Invalid(detail, attr="partial")
    wanted = rules.items_of(config)
    with suppress(_Undo), editing(access) as access:
        present = selectors.export_with_rows(access)
        needed = rules.steps_between(rules.items_of(present.config), wanted, config, prune=prune)
        steps = list(islice(needed, MOST_CHANGES))
        if further := sum(1 for _ in needed):  # counted and not kept, since there may be very many
            raise TooLarge(f"This makes {len(steps) + further:,} changes. Apply at most {MOST_CHANGES:,} at a time.")
        writer = _Writer(access, present, confirm_restart or dry_run)
        model_steps = [step for step in steps if step.change.type == "model"]
        model_changes = ModelChanges(access.workspace_id) if model_steps else None
        for step in steps:
            writer.take(step)
        # Warnings are about the document as a whole, since a later step may undo what an earlier one did.
        warnings = model_changes.warnings() if model_changes else {}
        for step in model_steps:
            step.change.warnings = warnings.get(step.change.key, [])
        if dry_run or not steps:
            raise _Undo
    return ConfigDifference(applied=not dry_run, changes=[step.change for step in steps])


class _Writer:
    def __init__(self, access: Access, present: selectors.Export, may_restart: bool) -> None:
        self.access, self.present, self.may_restart = access, present, may_restart

    def take(self, step: rules.Step) -> None:
        row = self.present.rows[id(step.old.entry)] if step.old else None
        if step.new is None:
            try:
                _REMOVE[step.change.type](self.access, row)
            except Refusal as refusal:
                refusal.detail = f"The {step.change.type} “{step.change.key}” cannot be pruned. {refusal.detail}"
                raise
            return
        item = step.new
        with rules.placed_at(item.attr):
            if step.change.type == "policy":
                self._publish(item)
            elif step.change.type == "limit":
                self._save_limit(item, row)
            elif row:
                _UPDATE[step.change.type](self.access, row, **item.values)
            else:
                self._create(step.change.type, item)

    @cached_property
    def _configuration(self) -> Configuration:
        """Read once, since nothing caches it during an edit. Limits are saved after all that they can apply to."""
        return Reading(self.access.workspace_id).configuration

    def _create(self, type: str, item: rules.Item) -> None:
        access, entry, values = self.access, item.entry, item.values
        if type == "project":
            projects.create_project(access, slug=entry.slug, **values)
        elif type == "workflow":
            assert item.owner
            workflows.create_workflow(access, project_by_slug(access, item.owner[1]), slug=entry.slug, **values)
        else:
            llm_models.create_model(access, slug=entry.slug, **values)

    def _save_limit(self, item: rules.Item, row: Any) -> None:
        access, entry = self.access, item.entry
        values: dict[str, Any] = item.values | {"maximum": read_amount(entry.kind, item.values["maximum"], "maximum")}
        if row:
            limits.update_limit(access, row.pk, **values)
        else:
            access.require_anywhere(Permission.LIMIT_EDIT)
            subject = subject_named(self._configuration, entry.scope, entry.subject)
            limits.create_limit(access, subject, kind=entry.kind.value, period=entry.period or "", **values)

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
