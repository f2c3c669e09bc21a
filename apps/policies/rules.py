"""What policies make of a request. Nothing here touches the database, so live decisions and tests share it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.utils.functional import cached_property

from apps.policies.attributes import Attributes, CannotEvaluate, Path
from apps.policies.conditions.condition import condition, holds
from apps.policies.conditions.cost import Allowance
from apps.policies.definitions import Counter, Definition, Effect, Mode, Rule

STRICTNESS: dict[Effect, int] = {"allow": 0, "require_approval": 1, "block": 2}


class ActionPatterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = {pattern for pattern in patterns if "*" not in pattern}
        self._wild = [pattern.split("*") for pattern in patterns if "*" in pattern]

    def __contains__(self, action: str) -> bool:
        return action in self._exact or any(_fits(action, parts) for parts in self._wild)


def _fits(action: str, parts: list[str]) -> bool:
    if not action.startswith(parts[0]):
        return False
    position = len(parts[0])
    for part in parts[1:-1]:
        position = action.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return action.endswith(parts[-1], position)


def path_of(dotted: str) -> Path:
    return tuple(dotted.split("."))


class CompiledCounter:
    def __init__(self, counter_id: int, definition: Counter, policy: Definition, slug: str) -> None:
        self.id = counter_id
        self.full_name = f"{slug}.{definition.name}"
        self.definition = definition
        self.mode = policy.mode
        self.actions = ActionPatterns(definition.actions or policy.actions)
        self.field = path_of(definition.field) if definition.field else None
        self.group_by = {name: path_of(name) for name in sorted(definition.group_by)}


class CompiledPolicy:
    def __init__(
        self, policy_id: int, slug: str, version: int | None, definition: Definition, counter_ids: Mapping[str, int]
    ) -> None:
        self.id = policy_id
        self.slug = slug
        self.version = version
        self.definition = definition
        self.actions = ActionPatterns(definition.actions)
        self.counters = [CompiledCounter(counter_ids[c.name], c, definition, slug) for c in definition.counters]

    @cached_property
    def amount_paths(self) -> set[Path]:
        """The attributes that it adds up or that its rules read: where a permission's amounts may lie."""
        read = {path for rule in self.definition.rules for path in condition(rule.when).attribute_paths}
        return read | {counter.field for counter in self.counters if counter.field}


class Share(msgspec.Struct, array_like=True):
    """A decision's part in one group of one counter."""

    counter_id: int
    group: dict[str, str]
    amount: int
    held: bool = False


class Values(msgspec.Struct):
    settled: int
    held: int
    current: int
    delta: int
    projected: int

    @classmethod
    def of(cls, settled: int, held: int, delta: int = 0) -> "Values":
        return cls(settled, held, settled + held, delta, settled + held + delta)


class Verdict(msgspec.Struct, omit_defaults=True):
    version: int | None  # None in a test, which runs the draft
    mode: Mode
    verdict: Effect
    rule: str | None
    counters: dict[str, Values]
    error: str | None = None


@dataclass(slots=True)
class Case:
    """One request before one policy."""

    policy: CompiledPolicy
    # False where the action only feeds a counter, and the rules are not about it.
    governed: bool
    allowance: Allowance
    # By the counter's name. A share that is only read, because this action is not counted, has no amount.
    shares: dict[str, Share] = field(default_factory=dict)
    counted: list[Share] = field(default_factory=list)
    error: str | None = None


@dataclass(slots=True)
class Ruling:
    case: Case
    verdict: Verdict
    rule: Rule | None


def cases_for(policies: Iterable[CompiledPolicy], action: str, attributes: Attributes) -> list[Case]:
    # Apart, so that a policy in monitor mode cannot use up the work allowed to those that enforce.
    allowances = {"enforce": Allowance(), "monitor": Allowance()}
    cases = []
    for policy in policies:
        governed = action in policy.actions
        counters = [counter for counter in policy.counters if governed or action in counter.actions]
        if governed or counters:
            case = Case(policy, governed, allowances[policy.definition.mode])
            for counter in counters:
                try:
                    _add_share(case, counter, action, attributes)
                except CannotEvaluate as error:
                    case.error = case.error or f"{error} (counter {counter.definition.name})"
            cases.append(case)
    return cases


def _add_share(case: Case, counter: CompiledCounter, action: str, attributes: Attributes) -> None:
    source = counter.definition.filter
    counts = action in counter.actions and (source is None or holds(source, action, attributes, {}, case.allowance))
    if counts or case.governed:
        group = {name: attributes.group_value(path) for name, path in counter.group_by.items()}
        share = case.shares[counter.definition.name] = Share(counter.id, group, 0)
        if counts:
            # Before the amount is read: if that fails, a later success can still bring the actual one.
            case.counted.append(share)
            share.amount = attributes.amount(counter.field) if counter.field else 1


def rule_on(case: Case, action: str, attributes: Attributes, standing: Callable[[Share], tuple[int, int]]) -> Ruling:
    """`standing` gives what is settled and what is held in a share's group."""
    definition = case.policy.definition
    values = {name: Values.of(*standing(share), share.amount) for name, share in case.shares.items()}

    def ruling(effect: Effect, rule: Rule | None = None, error: str | None = None) -> Ruling:
        verdict = Verdict(case.policy.version, definition.mode, effect, rule.name if rule else None, values, error)
        return Ruling(case, verdict, rule)

    if case.error:
        return ruling("block", error=case.error)
    if not case.governed:
        return ruling("allow")
    counters: dict[str, Any] = msgspec.to_builtins(values)
    for rule in definition.rules:
        try:
            if holds(rule.when, action, attributes, counters, case.allowance):
                return ruling(rule.effect, rule)
        except CannotEvaluate as error:
            return ruling("block", error=f"{error} (rule {rule.name})")
    return ruling(definition.default)


def result_of(rulings: Sequence[Ruling]) -> Effect:
    enforced = [ruling.verdict.verdict for ruling in rulings if ruling.verdict.mode == "enforce"]
    return max(enforced, key=STRICTNESS.__getitem__, default="allow")
