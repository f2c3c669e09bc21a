"""The CEL library, behind errors that say what went wrong in a policy's own terms."""

import logging
import re
from functools import cache
from typing import Any

from apps.policies.attributes import CannotEvaluate

WRONG_TYPES = "it combines values of different types, such as text with a number or a whole number with a decimal"

_SYNTAX_ERROR = re.compile(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?([^\n]*)")
_UNEXPECTED = re.compile(r"(?:mismatched input|extraneous input|token recognition error at:) '(.*?)'(?: expecting|$)")
_FUNCTION_FAILED = re.compile(r"Function '\w+' error: Python function call failed: (\w+):? ?")
_MEANT = {"and": "&&", "&": "&&", "or": "||", "|": "||", "=": "==", "≥": ">=", "≤": "<=", "is": "=="}


class Malformed(Exception):
    def __init__(self, cause: str, offset: int | None = None) -> None:
        super().__init__(cause if offset is None else f"At character {offset + 1}: {cause[0].lower()}{cause[1:]}")


@cache
def load() -> Any:
    """It takes a quarter of a second, which an installation without policies should never pay."""
    import cel

    logging.getLogger("cel").setLevel(logging.CRITICAL)  # it would log the values on which a function fails
    return cel


def parse(source: str) -> Any:
    try:
        return load().compile(source)
    except ValueError as error:
        found = _SYNTAX_ERROR.search(str(error).replace(source, "", 1))
        if found is None:
            raise Malformed("This is not a condition that CEL can read.") from None
        lines_before = source.split("\n")[: int(found[1]) - 1]
        offset = sum(len(line) + 1 for line in lines_before) + max(int(found[2]) - 1, 0)
        raise Malformed(_explain(found[3]), offset) from None


def _explain(complaint: str) -> str:
    if "<EOF>'" in complaint:
        return "The condition ends too soon; a value or a closing bracket is missing."
    unexpected = _UNEXPECTED.match(complaint)
    if unexpected is None:
        return f"{complaint.partition(' expecting')[0].partition(': Invalid')[0][:100]}."
    text = unexpected[1].strip()
    symbol = text[:1] if complaint.startswith("token") else text.lower()
    if symbol in _MEANT:
        return f"Write {_MEANT[symbol]} in place of {symbol}."
    if symbol in ("'", '"'):
        return "This text has no closing quote, or a backslash that needs doubling."
    if symbol in ("\u2018", "\u2019", "\u201c", "\u201d"):
        return "Use straight quotes around text."
    if symbol == ",":
        return "A comma cannot go here. Write numbers without separators, as in 50000."
    return f"{text[:40]!r} cannot go here."


def execute(program: Any, variables: dict[str, Any]) -> Any:
    try:
        return program.execute(variables)
    except KeyError as error:
        raise CannotEvaluate(f"the attribute {str(error.args[0])[:100]!r} is missing") from None
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in native code is not an Exception
        raise CannotEvaluate(_cause(error)) from None


def value_of(literal: str) -> Any:
    return execute(parse(literal), {})


def _cause(error: BaseException) -> str:
    text = str(error)[:300]
    if failed := _FUNCTION_FAILED.match(text):
        if failed[1] == "TypeError":
            return WRONG_TYPES
        text = text[failed.end() :]
    if isinstance(error, TypeError) or text.startswith("Undefined variable or function"):
        return WRONG_TYPES
    if text.startswith("Conversion Error") or "Failed to convert" in text:
        return "an attribute holds a number that is too large"
    # The library's messages quote the caller's values, and PostgreSQL cannot store every character.
    return " ".join(re.sub(r"[\x00-\x1f]", " ", text).partition(". Check ")[0].split()).rstrip(".")
