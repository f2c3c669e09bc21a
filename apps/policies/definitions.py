"""A policy as its author writes it, and the checks that it passes before it is saved."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal

import msgspec

from apps.core.api.json import Body, decode
from apps.core.errors import Invalid
from apps.core.validation import NAME_LENGTH
from apps.engine.commands import Line
from apps.policies.conditions.condition import condition
from apps.policies.conditions.library import Malformed

LONGEST_WINDOW = 366 * 86_400
MOST_COUNTERS = 20
MOST_RULES = 50

Effect = Literal["allow", "require_approval", "block"]
Mode = Literal["enforce", "monitor"]
Actions = Annotated[list[Line], msgspec.Meta(min_length=1, max_length=50, description="`*` stands for any text.")]
Source = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$", description="CEL, of at most 1,000 characters.")]


class Counter(Body, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=64)]
    measure: Literal["count", "sum"]
    field: Line | None = None
    unit: Annotated[str, msgspec.Meta(max_length=40, pattern=r"^[^\x00-\x1f]*$(?!\n)")] | None = None
    actions: Actions | None = None
    filter: Source | None = None
    group_by: Annotated[list[Line], msgspec.Meta(max_length=5)] = []
    window_seconds: Annotated[int, msgspec.Meta(ge=1, le=LONGEST_WINDOW)]


class Rule(Body, kw_only=True):
    name: Line
    when: Source
    effect: Effect


class Definition(Body, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=NAME_LENGTH, description="The slug, if left out.")] = ""
    mode: Mode = "enforce"
    actions: Actions
    counters: Annotated[list[Counter], msgspec.Meta(max_length=MOST_COUNTERS)] = []
    rules: Annotated[list[Rule], msgspec.Meta(max_length=MOST_RULES)] = []
    default: Effect = "allow"


def definition_from(document: Any) -> Definition:
    return decode(msgspec.json.encode(document), Definition)


def checked(definition: Definition) -> Definition:
    """A tidied copy, or the first thing that is wrong with it."""
    definition = tidied(definition)
    if problems := problems_in(definition):
        raise problems[0]
    return definition


def tidied(definition: Definition) -> Definition:
    """A stray space in an action or a path would match nothing, and so quietly drop a cap."""
    definition = definition_from(definition)
    definition.name = definition.name.strip()
    definition.actions = _stripped(definition.actions)
    for counter in definition.counters:
        counter.field = counter.field and counter.field.strip()
        counter.unit = (counter.unit or "").strip() or None
        counter.filter = (counter.filter or "").strip() or None
        counter.actions = counter.actions and _stripped(counter.actions)
        counter.group_by = _stripped(counter.group_by)
    for rule in definition.rules:
        rule.name = rule.name.strip()
    return definition


def _stripped(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(text.strip() for text in texts))


def problems_in(definition: Definition) -> list[Invalid]:
    names = [counter.name for counter in definition.counters]
    found = {"actions": _actions_problem(definition.actions)}
    for index, counter in enumerate(definition.counters):
        found |= {f"counters.{index}.{name}": text for name, text in _counter_problems(counter, names[:index]).items()}
    for index, rule in enumerate(definition.rules):
        found[f"rules.{index}.name"] = _name_problem(rule.name, [r.name for r in definition.rules[:index]], "rule")
        found[f"rules.{index}.when"] = condition_problem(rule.when, names)
    return [Invalid(text, attr=attr) for attr, text in found.items() if text]


def _counter_problems(counter: Counter, earlier_names: Sequence[str]) -> dict[str, str | None]:
    problems = {"name": _name_problem(counter.name, earlier_names, "counter")}
    if not (counter.name.isascii() and counter.name.replace("-", "_").isidentifier()):
        problems["name"] = "Use letters, digits, '_' and '-', beginning with a letter."
    if counter.measure == "count":
        problems["field"] = "Only a sum has a field." if counter.field is not None else None
    else:
        problems["field"] = _path_problem(counter.field) if counter.field else "Name the attribute to add up."
    problems["actions"] = _actions_problem(counter.actions or [])
    problems["filter"] = counter.filter and condition_problem(counter.filter, None)
    problems["group_by"] = next(filter(None, map(_path_problem, counter.group_by)), None)
    return problems


def _name_problem(name: str, earlier: Sequence[str], noun: str) -> str | None:
    if not name:
        return f"Give the {noun} a name."
    return f"Another {noun} is called {name!r}." if name in earlier else None


def _actions_problem(actions: Sequence[str]) -> str | None:
    if any("," in action for action in actions):
        return "Give each action as an item of its own, without commas."
    return None if all(actions) else "An action cannot be blank."


def _path_problem(path: str) -> str | None:
    if "," in path or not all(part and part == part.strip() for part in path.split(".")):
        return f"{path!r} is not a path into the attributes, such as amount or customer.id."
    return None


def condition_problem(source: str, counter_names: Collection[str] | None) -> str | None:
    try:
        condition(source).check(counter_names)
    except Malformed as error:
        return str(error)
    return None
