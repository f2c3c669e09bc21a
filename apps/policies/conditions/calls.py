"""A condition's calls of functions: compiled to the standard ones, and checked as far as they are written out."""

from collections.abc import Callable, Iterator
from typing import Any

from apps.policies.attributes import CannotEvaluate
from apps.policies.conditions import library
from apps.policies.conditions.functions import PREFIX, STANDARD, TIME_GETTERS, check_duration, zone
from apps.policies.conditions.library import Malformed
from apps.policies.conditions.outline import Token


def _calls(tokens: list[Token]) -> Iterator[tuple[Token, list[Token]]]:
    """Each function's name, with the two tokens after its opening bracket."""
    for index, token in enumerate(tokens[:-1]):
        if token.kind == "name" and tokens[index + 1].text == "(":
            yield token, tokens[index + 2 : index + 4]


def with_standard_functions(source: str, tokens: list[Token]) -> tuple[str, dict[str, Callable[..., Any]]]:
    """The source to compile, and the functions to run it with."""
    names = [name for name, _ in _calls(tokens) if name.text in STANDARD]
    for name in reversed(names):
        source = source[: name.offset] + PREFIX + source[name.offset :]
    return source, {PREFIX + name.text: STANDARD[name.text] for name in names}


def check_written_arguments(tokens: list[Token]) -> None:
    """A mistyped time, duration or time zone would fail, and so block, every request."""
    for name, following in _calls(tokens):
        if following[0].kind != "text" or following[1].text != ")":
            continue
        argument = following[0]
        try:
            if name.text == "timestamp":
                library.value_of(f"timestamp({argument.text})")
            elif name.text == "duration":
                check_duration(str(library.value_of(argument.text)))
            elif name.text in TIME_GETTERS:
                zone(str(library.value_of(argument.text)))
        except CannotEvaluate:
            raise Malformed("Write a time in full, as in '2027-01-31T09:00:00Z'.", argument.offset) from None
        except ValueError as error:
            raise Malformed(f"{error}.", argument.offset) from None
