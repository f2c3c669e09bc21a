"""What a regular expression may cost. The library compiles it anew at each use, and sets no bound on time."""

import re
from typing import NamedTuple

from apps.policies.attributes import CannotEvaluate
from apps.policies.conditions import library
from apps.policies.conditions.library import Malformed

_PIECE = re.compile(r"\\[pPxuU]\{[^}]*\}|\\.|\{[\s\d,]+\}|.", re.DOTALL)
_FLAGS = re.compile(r"\(\?([A-Za-z-]+)[:)]")
_BEYOND_ASCII = re.compile(r"\\[pPxuUwWSD]|[^\x00-\x7f]|\[.*\[:?\^", re.DOTALL)
# In the steps of `cost`. Classes such as \w cover all of Unicode, which makes them slow to compile.
_STEPS = {r"\w": 3000, r"\W": 3000, r"\p": 3000, r"\P": 3000, r"\d": 500, r"\D": 500}
_STEPS |= {r"\s": 100, r"\S": 100, ".": 100, "^": 100}
_STEPS_OF_A_CHARACTER = 20
_STEPS_TO_BEGIN = 500
_STEPS_TO_FOLD_A_CLASS = 100_000
_MOST_STEPS = 400_000


class Pattern(NamedTuple):
    steps_to_compile: int
    # Its length with counted repetitions written out. At worst, each byte of the text visits all of it.
    length: int


def measure(literal: str, offset: int) -> Pattern:
    text = library.value_of(literal)
    if not isinstance(text, str):
        raise Malformed("The pattern must be text.", offset)
    flags = "".join(_FLAGS.findall(text))
    if "x" in flags:
        raise Malformed("The x flag is not supported in patterns.", offset)
    steps, length = _written_out(text)
    if "i" in flags and _BEYOND_ASCII.search(text):
        steps += _STEPS_TO_FOLD_A_CLASS * (text.count("[") + text.lower().count(r"\p"))
    if steps > _MOST_STEPS:
        raise Malformed(r"This pattern is too costly. Use smaller counts, or [A-Za-z0-9_] in place of \w.", offset)
    try:
        library.execute(library.parse("''.matches(pattern)"), {"pattern": text})
    except CannotEvaluate as error:
        raise Malformed(f"This pattern is not valid: {str(error).rpartition('error: ')[2]}.", offset) from None
    return Pattern(_STEPS_TO_BEGIN + steps, length)


def _written_out(text: str) -> tuple[int, int]:
    """An upper bound that needs no parsing: a repeated group is taken to be everything before it."""
    steps = length = last_steps = last_length = heaviest = 0
    for piece in _PIECE.findall(text):
        if piece.startswith("{") and (counts := re.findall(r"\d+", piece)):
            more = max(*map(int, counts), 1) - 1
            steps, length = steps + more * last_steps, length + more * last_length
            last_steps, last_length = (more + 1) * last_steps, (more + 1) * last_length
        elif piece == ")":
            last_steps, last_length = steps, length
        elif piece not in "*+?":
            weight = _STEPS.get(piece[:2], _STEPS_OF_A_CHARACTER if piece.isascii() else 100)
            heaviest = max(heaviest, weight)
            steps, length = steps + weight, length + 1
            last_steps, last_length = heaviest if piece == "]" else weight, 1
    return steps, length
