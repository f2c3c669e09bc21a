"""A condition as `&&`, `||` and `!` over tests of single values, and whether such conditions can hold together.

A test that is not understood is taken to be free to go either way, so "cannot" is never said in error.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from apps.policies.attributes import CannotEvaluate
from apps.policies.conditions import library
from apps.policies.conditions.outline import PLAIN_TEXT, Token, depth_change, path_after

Subject = tuple[str, ...]  # such as ("attributes", "amount")
Choices = Mapping[Subject, frozenset[Any]]

_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}
_BOOLEANS = {"true": b"true", "false": b"false"}  # Python's own would equal 1 and 0
_VALUES_PER_STEP = 16  # that are copied, or compared as sets


class Budget:
    """Counts work and not time, so that every process gives the same answer. A step is about a microsecond."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def affords(self, steps: int) -> bool:
        """Spends them. After one refusal it affords nothing more."""
        self._left -= steps
        return self._left >= 0


class Test(NamedTuple):
    subject: Subject
    comparison: str  # an ordering, "in" or "startsWith"
    values: tuple[Any, ...]

    def passes(self, value: Any) -> bool:
        if self.comparison == "in":
            return value in self.values
        if self.comparison == "startsWith":
            return isinstance(value, str) and value.startswith(self.values)
        return isinstance(value, int | float) and bool(_ORDERINGS[self.comparison](value, self.values[0]))


class Group(NamedTuple):
    """With `needs_all` it is `&&`, and otherwise `||`. Each part must come out as its flag says."""

    needs_all: bool
    parts: tuple["Goal", ...]


Goal = tuple[Test | Group, bool]


def opposite(goal: Goal) -> Goal:
    return goal[0], not goal[1]


def steps_to_read(tokens: list[Token]) -> int:
    """`goal_of` goes over a token again for each bracket around it."""
    return sum(4 + 2 * depth + 60 * _has_escapes(token) for token, depth in zip(tokens, _depths(tokens), strict=True))


def _depths(tokens: list[Token]) -> Iterator[int]:
    return accumulate(map(depth_change, tokens))


def _has_escapes(token: Token) -> bool:
    return token.kind == "text" and not PLAIN_TEXT.fullmatch(token.text)


def goal_of(tokens: list[Token]) -> Goal:
    if len(_split(tokens, "?")) == 1:
        for symbol in ("||", "&&"):
            if len(parts := _split(tokens, symbol)) > 1:
                return Group(symbol == "&&", tuple(map(goal_of, parts))), True
    negations = next(index for index, token in enumerate(tokens) if token.text != "!")
    if goal := _operand(tokens[negations:]):
        return opposite(goal) if negations % 2 else goal
    return _comparison(tokens) or _opaque(tokens)


def _outermost(tokens: list[Token]) -> Iterator[tuple[int, Token]]:
    return ((index, tokens[index]) for index, depth in enumerate(_depths(tokens)) if depth == 0)


def _split(tokens: list[Token], symbol: str) -> list[list[Token]]:
    cuts = [index for index, token in _outermost(tokens) if token.text == symbol]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def _is_bracketed(tokens: list[Token], opening: str) -> bool:
    return tokens[0].text == opening and next(_outermost(tokens))[0] == len(tokens) - 1


def _operand(tokens: list[Token]) -> Goal | None:
    """What a `!` before it would apply to as a whole."""
    if _is_bracketed(tokens, "("):
        return goal_of(tokens[1:-1])
    if len(tokens) == 1 and tokens[0].text in _BOOLEANS:
        return Group(True, ()), tokens[0].text == "true"
    if subject := _subject(tokens):
        return Test(subject, "in", (_BOOLEANS["true"],)), True
    is_prefix = [token.text for token in tokens[-5:-2]] == [".", "startsWith", "("]
    if is_prefix and (subject := _subject(tokens[:-5])) and isinstance(prefix := _literal(tokens[-2:-1]), str):
        return Test(subject, "startsWith", (prefix,)), True
    if all(token.kind == "name" or token.text in (".", ")", "]") for _, token in _outermost(tokens)):
        return None if len(_split(tokens, "in")) > 1 else _opaque(tokens)
    return None


def _comparison(tokens: list[Token]) -> Goal | None:
    for symbol in (*_MIRRORED, "in"):
        if len(sides := _split(tokens, symbol)) != 2:
            continue
        if symbol != "in" and _subject(sides[1]):
            symbol, sides = _MIRRORED[symbol], sides[::-1]
        is_list = symbol == "in" and _is_bracketed(sides[1], "[")
        values = tuple(map(_literal, _split(sides[1][1:-1], ",") if is_list else sides[1:]))
        if not (subject := _subject(sides[0])) or None in values or (symbol == "in" and not is_list):
            return None
        if symbol in _ORDERINGS:
            return (Test(subject, symbol, values), True) if isinstance(values[0], int | float) else None
        return Test(subject, "in", values), symbol != "!="
    return None


def _opaque(tokens: list[Token]) -> Goal:
    return Test(("", *(token.text for token in tokens)), "in", (_BOOLEANS["true"],)), True


def _subject(tokens: list[Token]) -> Subject | None:
    if not tokens or tokens[0].text not in ("action", "attributes", "counters"):
        return None
    path, end = path_after(tokens, 0)
    return (tokens[0].text, *path) if end == len(tokens) else None


def _literal(tokens: list[Token]) -> Any:
    text = "".join(token.text for token in tokens)
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,9})?", text):
        return float(text) if "." in text else int(text)
    if len(tokens) == 1 and tokens[0].kind == "text" and text[0] not in "bB":
        try:
            return library.value_of(text) if _has_escapes(tokens[0]) else text[1:-1]
        except CannotEvaluate:
            return None
    return _BOOLEANS.get(text)


def tests_in(goal: Goal) -> Iterator[Test]:
    if isinstance(goal[0], Test):
        yield goal[0]
    else:
        for part in goal[0].parts:
            yield from tests_in(part)


class Search:
    """Its questions share one budget. Once that is spent, everything can hold."""

    def __init__(self, choices: Choices, fits: Callable[[Choices], bool], budget: Budget) -> None:
        self._choices, self._fits, self._budget = choices, fits, budget
        self._passing: dict[Test, frozenset[Any]] = {}

    def can_hold(self, goals: Sequence[Goal]) -> bool:
        """Whether some of each subject's `choices` meet every goal, and `fits` them. True if it is too hard to tell."""
        branches = [(tuple(goals), self._choices)]
        while branches:
            left, chosen = branches.pop()
            if not self._budget.affords(self._steps_for(left, chosen)):
                return True
            if not left:
                if self._fits(chosen):
                    return True
                continue
            (node, wanted), left = left[0], left[1:]
            if isinstance(node, Test):
                if node not in self._passing:
                    self._passing[node] = frozenset(filter(node.passes, self._choices[node.subject]))
                before, passing = chosen[node.subject], self._passing[node]
                if after := before & passing if wanted else before - passing:
                    branches.append((left, {**chosen, node.subject: after}))
                continue
            parts = [part if wanted else opposite(part) for part in node.parts]
            if node.needs_all == wanted:
                branches.append(((*parts, *left), chosen))
            else:
                branches += [((part, *left), chosen) for part in parts]
        return False

    def _steps_for(self, left: Sequence[Goal], chosen: Choices) -> int:
        if not left:
            return len(chosen) + sum(map(len, chosen.values())) // _VALUES_PER_STEP
        node = left[0][0]
        if isinstance(node, Group):
            return 2 + len(node.parts) * (_VALUES_PER_STEP + len(left) // 4) // _VALUES_PER_STEP
        to_test = 0 if node in self._passing else len(self._choices[node.subject]) * (8 + len(node.values) // 2)
        return 2 + (to_test + len(chosen[node.subject]) + (len(left) + len(chosen)) // 4) // _VALUES_PER_STEP
