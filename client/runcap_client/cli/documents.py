"""Reads JSON, JSON Lines or server-sent events as they arrive, passing over the plain text that tools mix in."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from runcap_client.states import Json

_OPENING = re.compile(r'\{\s*(?:["}]|$)|\[\s*(?:\{|$)')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_SPACE = re.compile(r"[\s,\ufeff]*")
_decode = json.JSONDecoder().raw_decode


def lines_of(source: io.BufferedReader) -> io.TextIOWrapper:
    # Only figures and names are read, so a stray byte in the model's answer is no reason to lose them.
    return io.TextIOWrapper(source, json.detect_encoding(source.peek(4)[:4]), errors="replace")


def documents(lines: Iterable[str], on_problem: Callable[[str], None]) -> Iterator[tuple[int, Json]]:
    """Each JSON object, with the line on which it begins. An array gives its items."""
    gathered: list[str] = []
    depth = first = 0
    for number, line in enumerate(lines, 1):
        if gathered and gathered[0].startswith("{") and line.startswith('{"') and gathered[-1][-1:] not in "[:":
            yield from _parse("\n".join(gathered), first, on_problem)  # it was cut short, and this is the next
            gathered = []
        if not gathered:
            line, first, depth = line.removeprefix("\ufeff").removeprefix("data:").strip(), number, 0
            if not _OPENING.match(line):
                if '"usage' in line or 'Tokens"' in line:
                    on_problem(f"Line {number} mentions usage, but does not begin with JSON.")
                continue
        gathered.append(line.rstrip("\n"))
        bare = _STRING.sub("", line)  # no JSON string spans lines
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        cut_short = number == first and not bare.endswith(("{", "[", ",", "}"))
        if depth <= 0 or cut_short:
            yield from _parse("\n".join(gathered), first, on_problem)
            gathered = []
    if gathered:
        yield from _parse("\n".join(gathered), first, on_problem)


def _parse(text: str, first: int, on_problem: Callable[[str], None]) -> Iterator[tuple[int, Json]]:
    position = 0
    while position < len(text):
        try:
            value, position = _decode(text, position)
        except json.JSONDecodeError as error:
            on_problem(f"Line {first + error.lineno - 1} is not JSON: {error.msg} (column {error.colno}).")
            return
        except (RecursionError, ValueError):
            on_problem(f"Line {first} is nested too deeply, or has a number that is too long.")
            return
        items: list[Any] = value if isinstance(value, list) else [value]
        yield from ((first, item) for item in items if isinstance(item, dict))
        if space := _SPACE.match(text, position):
            position = space.end()
