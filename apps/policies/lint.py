"""Warnings of what a policy may say but is unlikely to mean: above all, a rule that can never fire."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import msgspec
from cachetools import LRUCache, cached

from apps.policies.conditions.logic import (
    Budget,
    Choices,
    Goal,
    Group,
    Search,
    Subject,
    Test,
    goal_of,
    opposite,
    steps_to_read,
    tests_in,
)
from apps.policies.conditions.outline import tokens_of
from apps.policies.definitions import Definition
from apps.policies.rules import STRICTNESS, ActionPatterns, path_of

# For a whole policy. The rules that they do not reach get no warning.
_STEPS_TO_READ = 15_000
_STEPS_TO_SEARCH = 25_000

_ANYTHING_ELSE = "\U0010ffff"
# Of one counter's values, the first of each pair is never above the second.
_AT_MOST = [("settled", "current"), ("held", "current")]
_AT_MOST += [(value, "projected") for value in ("settled", "held", "current", "delta")]


class PolicyWarning(msgspec.Struct, frozen=True):
    attr: str
    detail: str


def warnings_for(definition: Definition) -> list[PolicyWarning]:
    """For a definition that has passed its checks."""
    return list(_warnings(definition))


def _digest(definition: Definition) -> bytes:
    return hashlib.sha256(msgspec.json.encode(definition)).digest()


@cached(LRUCache(maxsize=2000), key=_digest, lock=threading.Lock())
def _warnings(definition: Definition) -> tuple[PolicyWarning, ...]:
    return (*_joined_actions(definition), *_rules_that_never_fire(definition))


def _joined_actions(definition: Definition) -> Iterable[PolicyWarning]:
    lists = {f"counters.{index}.actions": counter.actions or [] for index, counter in enumerate(definition.counters)}
    for attr, actions in {"actions": definition.actions, **lists}.items():
        for action in actions:
            if len(parts := action.split()) > 1 and all("." in part for part in parts):
                yield PolicyWarning(attr, f"“{action}” is one action with a space in it, so it covers neither part.")


def _rules_that_never_fire(definition: Definition) -> Iterable[PolicyWarning]:
    rules = definition.rules
    goals = list(_first_goals(definition))
    choices = _choices(definition, [test for goal in goals for test in tests_in(goal)])
    search = Search(choices, _counters_add_up, Budget(_STEPS_TO_SEARCH))

    def fires(goal: Goal, above: Sequence[Goal]) -> bool:
        return search.can_hold([goal, *map(opposite, above)])

    for index, (rule, goal) in enumerate(zip(rules, goals, strict=False)):
        if fires(goal, goals[:index]):
            continue
        if not fires(goal, []):
            why = "no request that this policy covers can meet its condition."
        elif first := next((rules[n] for n in range(index) if not fires(goal, [goals[n]])), None):
            advice = f"Move it above {first.name}" if first.effect != rule.effect else "Remove it"
            advice += " if it is meant as an exception" * (STRICTNESS[rule.effect] < STRICTNESS[first.effect])
            why = f"rule {first.name} comes first, and matches every request that it would. {advice}."
        else:
            why = "between them, the rules above it match every request that it would. Move it up."
        yield PolicyWarning(f"rules.{index}.when", f"Rule {rule.name} can never fire: {why}")


def _first_goals(definition: Definition) -> Iterable[Goal]:
    """Those of as many rules as there is time to read. No rule depends on the ones below it."""
    amounts, budget = _amounts(definition), Budget(_STEPS_TO_READ)
    for rule in definition.rules:
        tokens = tokens_of(rule.when)
        if not budget.affords(steps_to_read(tokens)):
            return
        yield _by_counter(goal_of(tokens), amounts)


def _amounts(definition: Definition) -> dict[Subject, Subject]:
    """An attribute that a counter adds up for every request is that counter's delta."""
    return {
        ("attributes", *path_of(counter.field)): ("counters", counter.name, "delta")
        for counter in definition.counters
        if counter.field
        and not counter.filter
        and set(definition.actions) <= set(counter.actions or definition.actions)
    }


def _by_counter(goal: Goal, amounts: dict[Subject, Subject]) -> Goal:
    node, wanted = goal
    if isinstance(node, Test):
        return node._replace(subject=amounts.get(node.subject, node.subject)), wanted
    return Group(node.needs_all, tuple(_by_counter(part, amounts) for part in node.parts)), wanted


def _choices(definition: Definition, tests: list[Test]) -> Choices:
    """For each subject, a value of each sort that the tests can tell apart."""
    written: dict[Subject, set[Any]] = defaultdict(set)
    for test in tests:
        written[_scale(test.subject)].update(test.values)
    samples = {scale: frozenset(_samples(definition, scale[0], values)) for scale, values in written.items()}
    return {test.subject: samples[_scale(test.subject)] for test in tests}


def _scale(subject: Subject) -> Subject:
    """A counter's values share their samples, so that they can be compared with each other."""
    return subject[:2] if subject[0] == "counters" else subject


def _samples(definition: Definition, root: str, written: set[Any]) -> set[Any]:
    numbers = sorted(value for value in written if isinstance(value, int | float))
    near = {math.floor(number) + step for number in numbers for step in (-1, 0, 1)}
    if root == "counters":
        return {0, *(number for number in near if number > 0)}
    texts = {value for value in written if isinstance(value, str)}
    others = {text + _ANYTHING_ELSE for text in ("", *texts)}
    if root != "action":
        return written | near | others | {(low + high) / 2 for low, high in pairwise(numbers)}
    if not any("*" in action for action in definition.actions):
        return set(definition.actions)
    covered = ActionPatterns(definition.actions)
    return {text for text in texts if text in covered} | others


def _counters_add_up(chosen: Choices) -> bool:
    return all(
        min(chosen[subject]) <= max(chosen[greater])
        for subject in chosen
        for low, high in _AT_MOST
        if subject[0] == "counters" and subject[-1] == low and (greater := (*subject[:2], high)) in chosen
    )
