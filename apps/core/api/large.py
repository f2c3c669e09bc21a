"""Refuses an oversized body before it is decoded, since decoded JSON can take twenty times the memory of its text."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import msgspec
from rest_framework.request import Request

from apps.core.api.json import check_document, decode, read_body
from apps.core.errors import TooLarge

T = TypeVar("T", bound=msgspec.Struct)

MOST_VALUES = 200_000
_STRING_OR_NEXT_VALUE = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([,\[{])', re.DOTALL)


@cache
def _undecoded(names: tuple[str, ...]) -> type[msgspec.Struct]:
    fields: list[Any] = [(name, msgspec.Raw, msgspec.Raw()) for name in names]
    return msgspec.defstruct("Undecoded", fields, forbid_unknown_fields=True)


def bounded_fields(text: msgspec.Raw, names: Iterable[str]) -> dict[str, msgspec.Raw]:
    """The JSON of each field that is given. Each is held to the bounds of a payload."""
    fields = msgspec.structs.asdict(decode(text, _undecoded(tuple(names))))
    for name, field in fields.items():
        check_document(bytes(field), name)
    return {name: field for name, field in fields.items() if field}


def read_bounded(request: Request, shape: type[T]) -> T:
    """As `read_body`, for a shape with lists or maps in it, whose length msgspec checks only once it has them all."""
    text = read_body(request, msgspec.Raw)
    bounded_fields(text, shape.__struct_fields__)
    return decode(text, shape)


def read_document(request: Request) -> dict[str, Any]:
    """An object of any shape, which may fill the whole body."""
    text = read_body(request, msgspec.Raw)
    values = (token for token in _STRING_OR_NEXT_VALUE.finditer(bytes(text)) if token[1])
    if next(islice(values, MOST_VALUES, None), None):
        raise TooLarge(f"A document holds at most {MOST_VALUES:,} values.")
    return decode(text, dict[str, Any])
