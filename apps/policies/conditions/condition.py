"""A rule's condition or a counter's filter: checked when it is saved, and bounded each time that it runs."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from apps.policies.attributes import Attributes, CannotEvaluate
from apps.policies.conditions import calls, cost, library
from apps.policies.conditions.library import Malformed
from apps.policies.conditions.outline import check_depth, outline_of, tokens_of

LONGEST_CONDITION = 1000
COUNTER_VALUES = ("settled", "held", "current", "delta", "projected")


class Condition:
    def __init__(self, source: str) -> None:
        if len(source) > LONGEST_CONDITION:
            raise Malformed(f"A condition has at most {LONGEST_CONDITION:,} characters; this has {len(source):,}.")
        tokens = tokens_of(source)
        if not tokens:
            raise Malformed("Write a condition, such as attributes.amount > 100.")
        check_depth(tokens)
        self._program = library.parse(source)
        self._outline = outline_of(source, tokens)
        self._source = source
        standard, self._functions = calls.with_standard_functions(source, tokens)
        if self._functions:  # only now, so that a syntax error has its place in the author's text
            self._program = library.parse(standard)
        mentioned = {*self._outline.once.attributes, *self._outline.repeated.attributes}
        self.attribute_paths = tuple(
            path for path in sorted(mentioned) if not any(path[:depth] in mentioned for depth in range(len(path)))
        )
        self.counter_names = tuple(dict.fromkeys(path[0] for path, _ in self._outline.counters if path))

    def check(self, counter_names: Collection[str] | None) -> None:
        """`counter_names` is None for a filter."""
        for path, offset in self._outline.counters:
            if counter_names is None:
                raise Malformed("A filter sees action and attributes, but not counters.", offset)
            if path and path[0] not in counter_names:
                raise Malformed(f"This policy has no counter {path[0]!r}.{_hint(path[0], counter_names)}", offset)
            if len(path) != 2 or path[1] not in COUNTER_VALUES:
                given = f"A counter has no value {'.'.join(path[1:])!r}" if path[1:] else "Name a counter and a value"
                raise Malformed(f"{given}; the values are {', '.join(COUNTER_VALUES)}.", offset)
        calls.check_written_arguments(tokens_of(self._source))
        if cost.steps_for(self._outline, Attributes(b"")) > cost.STEPS_PER_DECISION // 2:
            raise Malformed("This condition takes too much work. Use shorter lists or simpler patterns.")
        if not self.attribute_paths:
            self._check_gives_true_or_false()

    def _check_gives_true_or_false(self) -> None:
        counters = {name: dict.fromkeys(COUNTER_VALUES, 1) for name in self.counter_names}
        try:
            result = library.execute(self._program, {"action": "", "counters": counters, **self._functions})
        except CannotEvaluate as error:
            # Anything else, such as a division by zero, may be the fault of these sample values.
            if str(error) == library.WRONG_TYPES:
                raise Malformed(f"This cannot be evaluated: {error}.") from None
        else:
            if not isinstance(result, bool):
                raise Malformed("A condition must be true or false. Compare this with something, as in > 100.")

    def evaluate(
        self, action: str, attributes: Attributes, counters: Mapping[str, Any], allowance: cost.Allowance
    ) -> bool:
        allowance.spend(cost.steps_for(self._outline, attributes))
        variables: dict[str, Any] = {"action": action, **self._functions}
        if self.attribute_paths:
            variables["attributes"] = attributes.only(self.attribute_paths)
        if self.counter_names:
            variables["counters"] = {name: counters[name] for name in self.counter_names}
        result = library.execute(self._program, variables)
        if not isinstance(result, bool):
            raise CannotEvaluate("its result is neither true nor false")
        return result


def _hint(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, list(known), 1)
    if close and "-" in close[0]:
        return f" Did you mean counters[{close[0]!r}]?"
    return f" Did you mean {close[0]}?" if close else ""


@lru_cache(maxsize=10_000)
def condition(source: str) -> Condition:
    return Condition(source)


def holds(
    source: str, action: str, attributes: Attributes, counters: Mapping[str, Any], allowance: cost.Allowance
) -> bool:
    # Whether or not this process has compiled it before, so that all processes answer alike.
    allowance.spend(cost.steps_to_compile(source))
    return condition(source).evaluate(action, attributes, counters, allowance)
