"""Native code cannot be interrupted, so a condition's work is bounded before it runs.

The bound goes by sizes and never by a clock, so a request gets the same answer on a busy machine.
A step is about as much work as copying one value.
"""

from apps.policies.attributes import Attributes, CannotEvaluate
from apps.policies.conditions.outline import Outline, Part

STEPS_PER_DECISION = 1_000_000

_BYTES_PER_STEP = 64
_STEPS_TO_BEGIN = 100
_STEPS_TO_COMPILE_A_CHARACTER = 10
_STEPS_TO_REFUSE = 100_000  # it was compiled and measured all the same
_STEPS_TO_CONVERT_A_VALUE = 8
_LONGEST_ACTION = 800  # bytes


class Allowance:
    def __init__(self) -> None:
        self._left = STEPS_PER_DECISION

    def spend(self, steps: int) -> None:
        if steps > self._left:
            self._left -= min(self._left, _STEPS_TO_REFUSE)
            raise CannotEvaluate("it would take too much work on attributes this large")
        self._left -= steps


def steps_to_compile(source: str) -> int:
    return _STEPS_TO_BEGIN + _STEPS_TO_COMPILE_A_CHARACTER * len(source)


def _size(part: Part, attributes: Attributes) -> tuple[int, int]:
    values, length = 0, part.actions * _LONGEST_ACTION
    for path in part.attributes:
        more_values, more_length = attributes.size(path)
        values, length = values + more_values, length + more_length
    return values, length


def steps_for(outline: Outline, attributes: Attributes) -> int:
    once, repeated = outline.once, outline.repeated
    values, length = _size(once, attributes)
    loop_values, loop_length = _size(repeated, attributes)
    steps = _STEPS_TO_CONVERT_A_VALUE * (values + loop_values)

    # `values` and `length` become the most that the condition can have in hand at once.
    items = values + outline.commas + 1
    values, length = values + once.tokens, length + outline.characters
    work = _weight(values, length)
    per_item = loop_values + repeated.tokens, loop_length + outline.characters
    for name, mentions in outline.loops:
        if name == "map":
            values += items * per_item[0] + mentions * values
            length += items * per_item[1] + mentions * length
    for name, mentions in outline.loops:
        work += items * _weight(*per_item) + (1 + mentions) * _weight(values, length)
        if name in ("map", "filter"):  # the library copies the result so far for each item
            steps += items * _weight(values, length) // 4
    steps += work * (1 + outline.additions)

    for pattern in once.patterns:
        steps += pattern.steps_to_compile + pattern.length * length // 16
    for pattern in repeated.patterns:
        searched = items * per_item[1] + length * max(mentions for _, mentions in outline.loops)
        steps += items * pattern.steps_to_compile + pattern.length * searched // 16
    return steps


def _weight(values: int, length: int) -> int:
    return values + length // _BYTES_PER_STEP
