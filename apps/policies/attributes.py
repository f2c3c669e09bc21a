"""A request's attributes. Only the parts that a policy names are decoded, so the rest costs the lock nothing."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from apps.core.api.json import check_document
from apps.core.errors import Invalid
from apps.core.validation import LARGEST_AMOUNT

Path = tuple[str, ...]

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_KINDS = {b'"': "text", b"{": "an object", b"[": "a list", b"t": "true", b"f": "false", b"n": "null"}
_LONGEST_NUMBER = 100


class CannotEvaluate(Exception):
    """Its text completes the sentence "The policy cannot be evaluated: ..."."""


def dotted(path: Path) -> str:
    return ".".join(("attributes", *path))


def number_in(text: bytes) -> int | float | None:
    if text[:1] in _KINDS:
        return None
    try:
        return msgspec.json.decode(text, type=int | float)
    except ValueError:  # beyond a float's range
        return None


def parts_of(text: bytes, most: int) -> dict[str, msgspec.Raw]:
    """The members of an object, or the first items of a list by their positions."""
    if text.startswith(b"["):
        return {str(index): item for index, item in enumerate(_items(text)[:most])}
    return _members(text) if text.startswith(b"{") else {}


class Attributes:
    def __init__(self, text: bytes) -> None:
        self.text = b"{}" if text in (b"", b"null") else text
        self._objects: dict[Path, dict[str, msgspec.Raw]] = {}
        self._texts: dict[Path, bytes] = {}
        self._values: dict[Path, Any] = {}
        self._sizes: dict[Path, tuple[int, int]] = {}
        self._group_values: dict[Path, str] = {}

    @classmethod
    def checked(cls, text: bytes) -> "Attributes":
        check_document(text, "attributes")
        attributes = cls(text)
        if not attributes.text.startswith(b"{"):
            raise Invalid("Expected an object.", attr="attributes")
        return attributes

    @classmethod
    def with_values(cls, values: Mapping[Path, Any]) -> "Attributes":
        nested: dict[str, Any] = {}
        for path in sorted(values, key=len, reverse=True):  # an object comes before a value in its place
            parent = nested
            for key in path[:-1]:
                parent = parent.setdefault(key, {})
            parent.setdefault(path[-1], values[path])
        return cls(msgspec.json.encode(nested))

    def fingerprint(self) -> str:
        """The same for two documents that differ in nothing but spacing and the order of keys."""
        try:
            text = msgspec.json.encode(msgspec.json.decode(self.text), order="sorted")
        except ValueError:  # a number beyond a float's range
            text = self.text
        return _digest(text)

    def reach(self, path: Path) -> tuple[Path, bytes | None]:
        """Follows a path as far as it goes: to its end, to a missing key (None), or to what is not an object."""
        raw = msgspec.Raw(self.text)
        for depth, key in enumerate(path):
            if memoryview(raw)[0] != ord("{"):
                path = path[:depth]
                break
            if path[:depth] not in self._objects:
                self._objects[path[:depth]] = _members(raw)
            if key not in self._objects[path[:depth]]:
                return path[: depth + 1], None
            raw = self._objects[path[:depth]][key]
        if path not in self._texts:
            self._texts[path] = bytes(raw)
        return path, self._texts[path]

    def names(self) -> list[str]:
        return list(_members(self.text))

    def text_at(self, path: Path) -> bytes | None:
        reached, text = self.reach(path)
        return text if reached == path and text != b"null" else None

    def number_at(self, path: Path) -> int | float | None:
        text = self.text_at(path)
        return None if text is None else number_in(text)

    def size(self, path: Path) -> tuple[int, int]:
        """At most how many values lie there, and in how many bytes."""
        path, text = self.reach(path)
        if path not in self._sizes:
            text = text or b""
            inner = sum(map(text.count, (b",", b"[", b"{"))) if text.startswith((b"[", b"{")) else 0
            self._sizes[path] = 1 + inner, len(text)
        return self._sizes[path]

    def only(self, paths: tuple[Path, ...]) -> dict[str, Any]:
        """The attributes, without what these paths cannot see. None of them may begin with another."""
        kept: dict[str, Any] = {}
        for path in paths:
            reached, text = self.reach(path)
            if not reached:
                return dict(self._value(reached, self.text))
            parent = kept
            for key in reached[:-1]:
                parent = parent.setdefault(key, {})
            if text is not None:
                parent[reached[-1]] = self._value(reached, text)
        return kept

    def _value(self, path: Path, text: bytes) -> Any:
        if path not in self._values:
            try:
                self._values[path] = msgspec.json.decode(text)
            except ValueError:
                raise CannotEvaluate(f"{dotted(path)} holds a number that is too large") from None
        return self._values[path]

    def amount(self, path: Path) -> int:
        text = self._required(path)
        if kind := _KINDS.get(text[:1]):
            raise CannotEvaluate(f"{dotted(path)} is {kind}, not a whole number")
        number = _number(text, path)
        if number < 0:
            raise CannotEvaluate(f"{dotted(path)} is negative")
        if number > LARGEST_AMOUNT:
            raise CannotEvaluate(f"{dotted(path)} is above {LARGEST_AMOUNT:,}")
        if number != number.to_integral_value():
            raise CannotEvaluate(f"{dotted(path)} is not a whole number")
        return int(number)

    def group_value(self, path: Path) -> str:
        """The same short text for 42, 42.0 and "42"."""
        if path not in self._group_values:
            value = self._as_text(path)
            self._group_values[path] = value if len(value) <= 200 else f"{value[:168]}…{_digest(value.encode())}"
        return self._group_values[path]

    def _as_text(self, path: Path) -> str:
        text = self._required(path)
        if text.startswith((b"{", b"[")):
            raise CannotEvaluate(f"{dotted(path)} is {_KINDS[text[:1]]}, which cannot name a group")
        if text.startswith(b'"'):
            return msgspec.json.decode(text, type=str)
        if text in (b"true", b"false"):
            return text.decode()
        number = _number(text, path)
        return str(int(number)) if number == number.to_integral_value() else f"{number:f}".rstrip("0")

    def _required(self, path: Path) -> bytes:
        text = self.text_at(path)
        if text is None:
            raise CannotEvaluate(f"{dotted(path)} is missing")
        return text


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]


def _number(text: bytes, path: Path) -> Decimal:
    """Not a float, which would round 9007199254740990.5 to a whole number."""
    try:
        if len(text) <= _LONGEST_NUMBER and abs((number := Decimal(text.decode())).adjusted()) <= _LONGEST_NUMBER:
            return number
    except InvalidOperation:
        pass
    raise CannotEvaluate(f"{dotted(path)} has more than {_LONGEST_NUMBER} digits")
