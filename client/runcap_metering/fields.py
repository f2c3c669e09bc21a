"""Reads figures out of a provider's JSON, and names the field when one is wrong."""

import re
from functools import cache
from typing import Any

from runcap_metering.usage import MOST_TOKENS, Json

MOST_ITEMS = 1000
_ONE_LINE = re.compile(r"[^\x00-\x1f]{1,200}")


class BadUsage(ValueError):
    def __init__(self, detail: str, attr: str, code: str = "invalid") -> None:
        super().__init__(f"{attr}: {detail}")
        self.detail, self.attr, self.code = detail, attr, code


def is_name(value: object) -> bool:
    return isinstance(value, str) and _ONE_LINE.fullmatch(value) is not None


def objects_in(document: Json, *names: str) -> list[Json]:
    return [value for name in names if isinstance(value := document.get(name), dict)]


def object_in(document: Json, *names: str) -> Json:
    return next(iter(objects_in(document, *names)), {})


def items_in(document: Json, name: str) -> list[Json]:
    items = document.get(name)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def text_in(document: Json, *names: str) -> str | None:
    return next((value for name in names if isinstance(value := document.get(name), str) and value), None)


@cache
def either_case(*names: str) -> tuple[str, ...]:
    """The camelCase names of a REST API, and the snake_case ones that its Python SDK gives them."""
    return *names, *(re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name) for name in names)


class Fields:
    """One object of a provider's. Fields that no format asks for are ignored, since providers keep adding them.

    Each method takes the names that a field may have, and reads the first that is given.
    """

    def __init__(self, values: Any, attr: str) -> None:
        if not isinstance(values, dict):
            raise BadUsage("Expected an object.", attr)
        self.values, self.attr = values, attr

    def count(self, *names: str) -> int | None:
        """Gateways fill the names that they do not use with zeros, so a zero holds only if all are zero."""
        found = None
        for name in names:
            if (value := self.values.get(name)) is not None:
                if type(value) not in (int, float) or not 0 <= value <= MOST_TOKENS or value != int(value):
                    raise self.wrong(name, f"Expected a whole number from 0 to {MOST_TOKENS:,}.")
                if found := int(value):
                    break
        return found

    def seconds(self, name: str) -> float | None:
        value: float | None = self.values.get(name)
        if value is not None and (type(value) not in (int, float) or not 0 <= value <= MOST_TOKENS):
            raise self.wrong(name, f"Expected a number from 0 to {MOST_TOKENS:,}.")
        return value

    def name(self, *names: str) -> str | None:
        name = text_in(self.values, *names)
        if name and not is_name(name):
            raise self.wrong(names[0], "Expected one line of at most 200 characters.")
        return name

    def inner(self, *names: str) -> "Fields":
        for name in names:
            if self.values.get(name) is not None:
                return Fields(self.values[name], f"{self.attr}.{name}")
        return _NOTHING

    def items(self, *names: str) -> "list[Fields]":
        for name in names:
            if items := self.values.get(name):
                if not isinstance(items, list) or len(items) > MOST_ITEMS:
                    raise self.wrong(name, f"Expected a list of at most {MOST_ITEMS:,}.")
                return [Fields(item, f"{self.attr}.{name}.{index}") for index, item in enumerate(items)]
        return []

    def wrong(self, name: str, detail: str) -> BadUsage:
        return BadUsage(detail, f"{self.attr}.{name}")

    def no_count(self, expected: str) -> BadUsage:
        return BadUsage(f"There is no token count here. This format has {expected}.", self.attr, "no_count")


_NOTHING = Fields({}, "")
