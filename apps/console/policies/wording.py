"""Policies and decisions in words, for templates."""

import difflib
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from apps.console.policies.comparisons import comparison_in
from apps.policies import messages
from apps.policies.attributes import Attributes
from apps.policies.conditions.condition import condition
from apps.policies.definitions import Counter, Definition
from apps.policies.models import Result
from apps.policies.rules import path_of


def counter_in_words(counter: Counter, policy: Definition) -> str:
    actions = ", ".join(counter.actions or policy.actions)
    text = f"Adds up {counter.field} of {actions}" if counter.field else f"Counts {actions}"
    if counter.unit:
        text += f", in {counter.unit},"
    text += f" for each {' and '.join(counter.group_by)}" if counter.group_by else " across the workspace"
    text += f" over the last {messages.window(counter.window_seconds)}"
    if counter.filter:
        text += f", when {condition_in_words(counter.filter)}"
    return f"{text}."


def condition_in_words(source: str) -> str:
    comparison = comparison_in(source)
    return comparison.in_words() if comparison else source


def ceiling(counter: Counter, policy: Definition) -> int | None:
    """The most that a group may reach, where a rule says so plainly and no rule before it makes an exception."""
    for rule in policy.rules:
        if rule.effect != "block":
            break
        found = comparison_in(rule.when)
        if found and (found.root, found.path, found.operator) == ("counters", (counter.name, "projected"), ">"):
            return int(found.value)
    return None


def _lines(policy: Definition | None) -> list[str]:
    if policy is None:
        return []
    return [
        f"Name: {policy.name}",
        f"Mode: {policy.mode}",
        f"Actions: {', '.join(policy.actions)}",
        *(f"Counter {counter.name}: {counter_in_words(counter, policy)}" for counter in policy.counters),
        *(
            f"Rule {rule.name}: if {condition_in_words(rule.when)}, {Result(rule.effect).label.lower()}."
            for rule in policy.rules
        ),
        f"If no rule matches: {Result(policy.default).label.lower()}.",
    ]


class DiffLine(NamedTuple):
    change: str  # added, removed or same
    text: str


def differences(before: Definition | None, after: Definition) -> list[DiffLine]:
    old, new = _lines(before), _lines(after)
    lines = []
    for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        lines += [DiffLine("same" if tag == "equal" else "removed", text) for text in old[old_start:old_end]]
        lines += [DiffLine("added", text) for text in new[new_start:new_end] if tag != "equal"]
    return lines


def _sample(value: int | Decimal | str) -> float | str:
    return float(value) if isinstance(value, Decimal) else value


def sample_request(policy: Definition) -> tuple[str, str]:
    """An action and attributes for the test panel, with everything that the policy looks at."""
    samples: dict[tuple[str, ...], Any] = {}
    for counter in policy.counters:
        samples |= {path_of(name): "example" for name in counter.group_by}
        samples |= {path_of(counter.field): 100} if counter.field else {}
    for source in [*(c.filter for c in policy.counters if c.filter), *(rule.when for rule in policy.rules)]:
        comparison = comparison_in(source)
        for path in filter(None, condition(source).attribute_paths):
            samples.setdefault(path, _sample(comparison.value) if comparison else "example")
    actions = next((counter.actions for counter in policy.counters if counter.actions), policy.actions)
    action = actions[0].replace("*", "example") if actions else ""
    return action, msgspec.json.format(Attributes.with_values(samples).text).decode()
