"""What a condition reads and how it loops. The library shows no syntax tree, so this goes by its tokens."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from apps.policies.attributes import Path
from apps.policies.conditions.functions import TIME_GETTERS
from apps.policies.conditions.library import Malformed
from apps.policies.conditions.patterns import Pattern, measure

DEEPEST_BRACKETS = 16

_TOKEN = re.compile(
    r"""(?P<gap>\s+|//[^\n]*)
    |(?P<text>[bB]?[rR](?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\n]*"|'[^'\n]*')
        |[bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))
    |(?P<number>0x[0-9a-fA-F]+[uU]?|\d*\.?\d+(?:[eE][+-]?\d+)?[uU]?)
    |(?P<name>[A-Za-z_]\w*)
    |(?P<symbol>[<>=!]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
PLAIN_TEXT = re.compile(r"""'[^'\\]*'|"[^"\\]*\"""")
_VARIABLES = ("action", "attributes", "counters")
_WORDS = {"true", "false", "null", "in"}
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_LOOPS = {"all", "exists", "exists_one", "existsOne", "filter", "map"}
_FUNCTIONS = {"has", "size", "int", "uint", "double", "string", "bytes", "type", "dyn", "timestamp", "duration"}
_METHODS = {"size", "contains", "startsWith", "endsWith", "matches", *_LOOPS, *TIME_GETTERS}


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


_END = Token("end", "", 0)


@dataclass(slots=True)
class Part:
    """What lies outside every comprehension's brackets, or what lies inside them and so runs for each item."""

    tokens: int = 0
    actions: int = 0
    attributes: list[Path] = field(default_factory=list)  # once for each mention
    patterns: list[Pattern] = field(default_factory=list)


@dataclass(slots=True)
class Outline:
    characters: int
    once: Part = field(default_factory=Part)
    repeated: Part = field(default_factory=Part)
    counters: list[tuple[Path, int]] = field(default_factory=list)  # with the offset of each mention
    # Each comprehension's name, and how often it mentions its item.
    loops: list[tuple[str, int]] = field(default_factory=list)
    commas: int = 0
    additions: int = 0


def tokens_of(source: str) -> list[Token]:
    found = _TOKEN.finditer(source)
    return [Token(str(match.lastgroup), match[0], match.start()) for match in found if match.lastgroup != "gap"]


def check_depth(tokens: list[Token]) -> None:
    depth = 0
    for token in tokens:
        depth += depth_change(token)
        if depth > DEEPEST_BRACKETS:
            raise Malformed(f"Brackets may nest at most {DEEPEST_BRACKETS} deep.", token.offset)


def depth_change(token: Token) -> int:
    return (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))


def outline_of(source: str, tokens: list[Token]) -> Outline:
    """For a condition that the library has parsed."""
    outline = Outline(len(source))
    padded = [*tokens, _END, _END, _END, _END]
    depth, loop_depth, item = 0, 0, None
    for index, token in enumerate(tokens):
        depth += depth_change(token)
        if item and token.text == ")" and depth == loop_depth:
            item = None
        part = outline.repeated if item else outline.once
        part.tokens += 1
        outline.commas += token.text == ","
        outline.additions += token.text == "+"
        if token.kind != "name" or token.text in _WORDS:
            continue
        is_member = padded[index - 1].text == "."
        if is_member and not _ends_a_value(padded[index - 2]):
            raise Malformed("Remove the dot before this name.", token.offset)
        if padded[index + 1].text == "(":
            _check_function(token, is_member)
            if token.text == "matches":
                part.patterns.append(_pattern(padded[index + 2], padded[index + 3]))
            elif token.text in _LOOPS:
                _check_loop(outline, token, padded[index + 2], nested=item is not None)
                outline.loops.append((token.text, -1))  # the next mention only names the item
                item, loop_depth = padded[index + 2].text, depth
        elif is_member:
            continue
        elif token.text == item:
            outline.loops[-1] = outline.loops[-1][0], outline.loops[-1][1] + 1
        elif token.text == "attributes":
            part.attributes.append(path_after(tokens, index)[0])
        elif token.text == "counters":
            outline.counters.append((path_after(tokens, index)[0], token.offset))
        elif token.text == "action":
            part.actions += 1
        elif token.text not in _TYPES:
            raise Malformed(_unknown_name(token.text), token.offset)
    return outline


def _ends_a_value(token: Token) -> bool:
    return (token.kind in ("name", "text", "number") and token.text != "in") or token.text in (")", "]", "}")


def _unknown_name(name: str) -> str:
    if name.lower() in _WORDS:
        return f"Write {name.lower()} in lower case."
    return f"There is nothing called {name}. For an attribute write attributes.{name}; for text, '{name}'."


def _check_function(token: Token, is_member: bool) -> None:
    if token.text in (_METHODS if is_member else _FUNCTIONS):
        return
    if token.text in _METHODS:
        raise Malformed(f"Write this after its value, as in attributes.name.{token.text}(...).", token.offset)
    raise Malformed(f"There is no function {'.' * is_member}{token.text}().", token.offset)


def _check_loop(outline: Outline, token: Token, item: Token, *, nested: bool) -> None:
    if nested:
        raise Malformed(f"Comprehensions cannot be nested, and this {token.text}() is inside another.", token.offset)
    # Each map() of a chain could double what the one before it made.
    if token.text == "map" and any(name == "map" for name, _ in outline.loops):
        raise Malformed("A condition may use map() once.", token.offset)
    if item.kind != "name" or item.text in _VARIABLES:
        raise Malformed(f"Begin with a new name for the item, as in {token.text}(item, item > 0).", token.offset)


def _pattern(argument: Token, after: Token) -> Pattern:
    if argument.kind != "text" or after.text != ")":
        raise Malformed("The pattern of matches() must be written out, in quotes.", argument.offset)
    return measure(argument.text, argument.offset)


def path_after(tokens: list[Token], index: int) -> tuple[Path, int]:
    """Also gives the index of the first token that is no part of it."""
    path = []
    while True:
        opening, key, closing = [*tokens[index + 1 : index + 4], _END, _END, _END][:3]
        if opening.text == "." and key.kind == "name" and closing.text != "(":
            path.append(key.text)
            index += 2
        elif opening.text == "[" and PLAIN_TEXT.fullmatch(key.text) and closing.text == "]":
            path.append(key.text[1:-1])
            index += 3
        else:
            return tuple(path), index + 1
