"""The steps from one document to another."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import msgspec

from apps.core.errors import Invalid, Refusal
from apps.core.validation import SLUG_PATTERN, validate_slug
from apps.declarative.documents import Config, ConfigChange
from apps.declarative.reading import maximum_from
from apps.limits.matrix import Period
from apps.limits.models import FIXED_FIELDS
from apps.limits.rules import in_api
from apps.llm_models import patterns
from apps.policies import definitions
from apps.policies.restarts import restarts_between

# Each may refer to those before it.
TYPES = ("project", "workflow", "model", "limit", "policy")

Key = tuple[Any, str]


class Item(NamedTuple):
    entry: Any
    attr: str  # its place in the document
    values: dict[str, Any]  # tidied, so that equal meanings compare equal
    owner: Key | None = None  # what it is removed with


class Step(NamedTuple):
    change: ConfigChange
    old: Item | None
    new: Item | None


@contextmanager
def placed_at(attr: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.attr = f"{attr}.{refusal.attr}" if refusal.attr else attr
        raise


@contextmanager
def naming_refusals(step: Step) -> Iterator[None]:
    """So that each says which part of the document it is about."""
    try:
        with placed_at(step.new.attr) if step.new else nullcontext():
            yield
    except Refusal as refusal:
        if step.new is None:
            refusal.detail = f"The {step.change.type} “{step.change.key}” cannot be pruned. {refusal.detail}"
        raise


def items_of(config: Config) -> dict[Key, Item]:
    items: dict[Key, Item] = {}
    for key, item in _listed(config):
        if key[0] != "limit" and not re.fullmatch(SLUG_PATTERN, item.entry.slug):  # before it is looked up
            raise Invalid(str(validate_slug.message), attr=f"{item.attr}.slug")
        if items.setdefault(key, item) is not item:
            raise Invalid(f"The {key[0]} “{key[1]}” is listed twice.", attr=item.attr, code="duplicate")
    return items


def _listed(config: Config) -> Iterator[tuple[Key, Item]]:
    for index, project in enumerate(config.projects or ()):
        yield ("project", project.slug), Item(project, f"projects.{index}", _values(project))
        for number, workflow in enumerate(project.workflows or ()):
            item = Item(workflow, f"projects.{index}.workflows.{number}", _values(workflow), ("project", project.slug))
            yield ("workflow", f"{project.slug}/{workflow.slug}"), item
    for index, model in enumerate(config.models or ()):
        matches = patterns.split(model.matches)
        yield ("model", model.slug), Item(model, f"models.{index}", _values(model) | {"matches": matches})
    for index, limit in enumerate(config.limits or ()):
        attr = f"limits.{index}"
        values = _values(limit) | {
            "maximum": in_api(limit.kind, maximum_from(limit.kind, limit.maximum, f"{attr}.maximum"))
        }
        words = (limit.scope, limit.subject, limit.kind, limit.period and Period(limit.period).label.lower())
        owner = (limit.scope.value, limit.subject or "")
        yield ("limit", " ".join(filter(None, words))), Item(limit, attr, values, owner)
    for index, policy in enumerate(config.policies or ()):
        with placed_at(attr := f"policies.{index}"):
            definition = definitions.tidied(definitions.definition_from(_values(policy)))
        values = msgspec.to_builtins(definition) | {"name": definition.name or None}
        yield ("policy", policy.slug), Item(policy, attr, values)


def _values(entry: Any) -> dict[str, Any]:
    naming = ("slug", "workflows", *FIXED_FIELDS)
    values = {name: value for name, value in msgspec.structs.asdict(entry).items() if name not in naming}
    return values | {"name": entry.name and entry.name.strip()}


def steps_between(present: dict[Key, Item], wanted: dict[Key, Item], config: Config, *, prune: bool) -> Iterator[Step]:
    """Removals come first. A limit is removed before its subject, and created after it."""
    gone = _left_out(present, wanted, config) if prune else {}
    for key, removed in reversed(gone.items()):
        yield Step(ConfigChange("remove", *key, removed.values, None), removed, None)
    for key, new in sorted(wanted.items(), key=_type_order):
        if new.owner in gone:
            detail = f"Pruning would remove the {' '.join(new.owner)}, which this applies to. List it, or drop this."
            raise Invalid(detail, attr=f"{new.attr}.subject")
        old = present.get(key)
        values = new.values | {"name": new.values["name"] or (old.values["name"] if old else "")}
        if old is None or values != old.values:
            change = ConfigChange("change" if old else "create", *key, old.values if old else None, values)
            if old and change.type == "policy":
                change.restarts = restarts_between(*map(definitions.definition_from, (old.values, values)))
            yield Step(change, old, new._replace(values=values))


def _left_out(present: dict[Key, Item], wanted: dict[Key, Item], config: Config) -> dict[Key, Item]:
    lists = {"project": config.projects, "model": config.models, "limit": config.limits, "policy": config.policies}
    gone: dict[Key, Item] = {}
    for key, item in sorted(present.items(), key=_type_order):
        if key[0] == "workflow":
            managed = item.owner in wanted and wanted[item.owner].entry.workflows is not None
        else:
            managed = lists[key[0]] is not None
        if key not in wanted and (managed or item.owner in gone):
            gone[key] = item
    return gone


def _type_order(pair: tuple[Key, Item]) -> int:
    return TYPES.index(pair[0][0])
