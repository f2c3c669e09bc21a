"""The conditions that can be picked from menus, to and from CEL. Any other is shown and edited as CEL."""

import re
from dataclasses import dataclass
from decimal import Decimal

from apps.policies.conditions.condition import COUNTER_VALUES
from apps.ui.amounts import read_amount

VALUES_IN_WORDS = {
    "projected": "with this request",
    "delta": "in this request alone",
    "current": "before this request",
    "settled": "settled only",
    "held": "held only",
}
OF_NUMBERS = {">": "is above", ">=": "is at least", "<": "is below", "<=": "is at most"}
OF_ANYTHING = {"==": "is", "!=": "is not"}
OF_TEXT = {"startsWith": "starts with", "endsWith": "ends with", "contains": "contains"}
IN_WORDS = OF_NUMBERS | OF_ANYTHING | OF_TEXT

_RESERVED = {"true", "false", "null", "in"}
_STEP = r"\.(\w+)|\['([^'\\]+)'\]"
_SHAPE = re.compile(
    rf"(?P<root>action|attributes|counters)(?P<path>(?:{_STEP})*)"
    r"(?: (?P<operator>[<>=!]=?) |\.(?P<method>\w+)\()"
    r"(?:(?P<number>-?[0-9]{1,20}(?:\.[0-9]+)?)|'(?P<text>(?:[^'\\]|\\['\\])+)')\)?"
)
_EITHER_TYPE = re.compile(r"(?P<negated>!\()?(?P<subject>.*) in \[[^,]*, (?P<text>'[^']*')\]\)?")
_LITERAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|true|false")
_DECIMAL = re.compile(r"([0-9]{0,15}|[1-9][0-9]{0,2}(,[0-9]{3}){1,4})\.[0-9]{1,15}")
_POINT_OR_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass(frozen=True)
class Comparison:
    root: str  # action, attributes or counters
    path: tuple[str, ...]
    operator: str
    value: int | Decimal | str

    def source(self) -> str:
        subject = self.root + "".join(map(_step, self.path))
        if not isinstance(self.value, str):
            return f"{subject} {self.operator} {Decimal(self.value):f}"
        if self.operator in OF_TEXT:
            return f"{subject}.{self.operator}({_quoted(self.value)})"
        # Whoever types 42 means the number as much as the text, and CEL takes the two to differ.
        if self.root == "attributes" and (literal := _as_literal(self.value)):
            either = f"{subject} in [{literal}, {_quoted(self.value)}]"
            return either if self.operator == "==" else f"!({either})"
        return f"{subject} {self.operator} {_quoted(self.value)}"

    def in_words(self) -> str:
        subject = "the action" if self.root == "action" else ".".join(self.path)
        if self.root == "counters":
            subject = f"{self.path[0]}, {VALUES_IN_WORDS[self.path[1]]},"
        value = f"“{self.value}”" if isinstance(self.value, str) else self.typed_value
        return f"{subject} {IN_WORDS[self.operator]} {value}"

    @property
    def typed_value(self) -> str:
        return self.value if isinstance(self.value, str) else f"{Decimal(self.value):,f}"


def read_number(root: str, text: str) -> int | Decimal:
    """A counter is whole, but an attribute may be negative or have decimals. Raises ValueError rather than guess."""
    if root == "counters":
        return read_amount(text)
    sign, digits = (-1, text[1:]) if text.startswith("-") else (1, text)
    if _POINT_OR_THOUSANDS.fullmatch(digits):
        raise ValueError(f"Does {text} mean {text.replace('.', ',')}? Write that, or write {text}0 for the decimal.")
    if _DECIMAL.fullmatch(digits):
        return Decimal(text.replace(",", ""))
    try:
        return sign * read_amount(digits)
    except ValueError:
        raise ValueError("Write a number, such as 2,000, 50k, 0.8 or -5.") from None


def _as_literal(text: str) -> str | None:
    """The number or truth value that the text also stands for. A code such as 007 stands for none."""
    if _LITERAL.fullmatch(text):
        return text
    try:
        return None if re.match("-?0", text) else f"{Decimal(read_number('attributes', text)):f}"
    except ValueError:
        return None


def takes_a_number(root: str, operator: str) -> bool:
    return root == "counters" or operator in OF_NUMBERS


def _step(name: str) -> str:
    return f".{name}" if name.isascii() and name.isidentifier() and name not in _RESERVED else f"[{_quoted(name)}]"


def _quoted(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def comparison_in(source: str) -> Comparison | None:
    """Only if the menus would write exactly this again, so that opening and saving changes nothing."""
    either = _EITHER_TYPE.fullmatch(source)
    plain = f"{either['subject']} {'!=' if either['negated'] else '=='} {either['text']}" if either else source
    found = _SHAPE.fullmatch(plain)
    if found is None:
        return None
    root, operator = found["root"], found["operator"] or found["method"]
    path = tuple(name or quoted for name, quoted in re.findall(_STEP, found["path"]))
    try:
        value = read_number(root, found["number"]) if found["number"] else re.sub(r"\\(.)", r"\1", found["text"])
    except ValueError:
        return None
    fits = {
        "action": not path and operator not in OF_NUMBERS,
        "attributes": bool(path) and all(name == name.strip() and "." not in name for name in path),
        "counters": len(path) == 2 and path[1] in COUNTER_VALUES and operator not in OF_TEXT,
    }[root]
    if not fits or operator not in IN_WORDS or takes_a_number(root, operator) == isinstance(value, str):
        return None
    if isinstance(value, str) and (value != value.strip() or not value.isprintable()):
        return None
    comparison = Comparison(root, path, operator, value)
    return comparison if comparison.source() == source else None
