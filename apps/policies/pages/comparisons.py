"""The conditions that can be picked from menus, to and from CEL. Any other is shown and edited as CEL."""

import re
from dataclasses import dataclass

from apps.core.validation import LARGEST_AMOUNT
from apps.policies.conditions.condition import COUNTER_VALUES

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
    r"(?: (?P<operator>[<>=!]=?) |\.(?P<method>\w+)\()(?:(?P<number>\d+)|'(?P<text>(?:[^'\\]|\\['\\])+)')\)?"
)
_EITHER_TYPE = re.compile(r"(?P<negated>!\()?(?P<subject>.*) in \[[^,]*, (?P<text>'[^']*')\]\)?")
_LITERAL = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?|true|false")


@dataclass(frozen=True)
class Comparison:
    root: str  # action, attributes or counters
    path: tuple[str, ...]
    operator: str
    value: int | str

    def source(self) -> str:
        subject = self.root + "".join(map(_step, self.path))
        if isinstance(self.value, int):
            return f"{subject} {self.operator} {self.value}"
        if self.operator in OF_TEXT:
            return f"{subject}.{self.operator}({_quoted(self.value)})"
        # Whoever types 42 means the number as much as the text, and CEL takes the two to differ.
        if self.root == "attributes" and _LITERAL.fullmatch(self.value):
            either = f"{subject} in [{self.value}, {_quoted(self.value)}]"
            return either if self.operator == "==" else f"!({either})"
        return f"{subject} {self.operator} {_quoted(self.value)}"

    def in_words(self) -> str:
        subject = "the action" if self.root == "action" else ".".join(self.path)
        if self.root == "counters":
            subject = f"{self.path[0]}, {VALUES_IN_WORDS[self.path[1]]},"
        value = f"{self.value:,}" if isinstance(self.value, int) else f"“{self.value}”"
        return f"{subject} {IN_WORDS[self.operator]} {value}"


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
    value = int(found["number"]) if found["number"] else re.sub(r"\\(.)", r"\1", found["text"])
    fits = {
        "action": not path and operator not in OF_NUMBERS,
        "attributes": bool(path) and all(name == name.strip() and "." not in name for name in path),
        "counters": len(path) == 2 and path[1] in COUNTER_VALUES and operator not in OF_TEXT,
    }[root]
    if not fits or operator not in IN_WORDS or takes_a_number(root, operator) != isinstance(value, int):
        return None
    if value > LARGEST_AMOUNT if isinstance(value, int) else value != value.strip() or not value.isprintable():
        return None
    comparison = Comparison(root, path, operator, value)
    return comparison if comparison.source() == source else None
