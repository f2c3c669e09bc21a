"""The patterns in a model's `matches`. `*` stands for any text and `?` for one character; the rest is text."""

import glob
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import zip_longest

from runcap_metering.usage import CONTEXT_SUFFIX, without_context_suffix

# After it, brackets also stand for one of their characters, as in a shell, and a comma is text.
GLOB = "glob:"
# As in gpt-4.1-2025-04-14 and claude-haiku-4-5-20251001.
_DATE = re.compile(r"[-@]20\d\d-?\d\d-?\d\d\Z")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_BRACKETS = re.compile(r"\[(.)[^\]]*\]")


def split(entries: Iterable[str]) -> list[str]:
    """An entry may hold several patterns, with commas between them."""
    patterns: list[str] = []
    for entry in map(str.strip, entries):
        patterns += [entry] if entry.startswith(GLOB) else map(str.strip, _COMMA_OUTSIDE_BRACKETS.split(entry))
    return list(dict.fromkeys(filter(None, patterns)))


def for_name(name: str) -> str:
    """The pattern that stands for this name alone."""
    return GLOB + glob.escape(name) if re.search(f"[*?,]|^{GLOB}", name) else name


def matches(pattern: str, name: str) -> bool:
    """Both are in lower case."""
    text = pattern.removeprefix(GLOB)
    return fnmatchcase(name, text.replace("[", "[[]")) or (text != pattern and fnmatchcase(name, text))


def length(pattern: str) -> int:
    return len(pattern.removeprefix(GLOB))


def looks_like_a_choice(pattern: str) -> bool:
    """As gpt-[45]* does, whose writer hardly meant its brackets as text."""
    text = CONTEXT_SUFFIX.sub("", pattern.rstrip("*"))
    return not pattern.startswith(GLOB) and bool(_BRACKETS.search(text))


def shared_names(one: str, other: str) -> Iterator[str]:
    """Samples of what both patterns take, plainest first. A wildcard that neither fills in stays as it is."""
    suffix = found[0] if (found := CONTEXT_SUFFIX.search(one)) else ""
    for first in _readings(one):
        for second in _readings(other):
            for name in (first, second, _merged(first, second), _merged(first, second + suffix)):
                if all(matches(each, name) or matches(each, without_context_suffix(name)) for each in (one, other)):
                    yield name


def without_date(name: str) -> str:
    return _DATE.sub("", name)


def _readings(pattern: str) -> list[str]:
    text = pattern.removeprefix(GLOB)
    return [text] if text == pattern else [_BRACKETS.sub(r"\1", text), text]


def _merged(one: str, other: str) -> str:
    if "*" not in one or "*" not in other:
        return one if "*" in other else other if "*" in one else _overlaid(one, other)
    (start, *middle, end), (other_start, *other_middle, other_end) = one.split("*"), other.split("*")
    start, end = _overlaid(start, other_start), _overlaid(end[::-1], other_end[::-1])[::-1]
    return "*".join([start, *middle, *other_middle, end])


def _overlaid(one: str, other: str) -> str:
    return "".join((b or a) if a in ("", "?") else a for a, b in zip_longest(one, other, fillvalue=""))
