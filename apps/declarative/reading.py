"""Reads text as what its field calls for, so that `no` is a name in one place and false in another."""

import re
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from apps.core.api.json import decode
from apps.core.errors import Invalid
from apps.declarative.documents import Config
from apps.limits.amounts import read_typed
from apps.limits.matrix import Kind
from apps.ui.money import as_typed

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPONENT = re.compile(r"\d{1,20}(\.\d{1,20})?[eE][+-]?\d{1,2}")


def config_from(body: dict[str, Any]) -> Config:
    return decode(msgspec.json.encode(_typed(body, _shape(), "")), Config)


@cache
def _shape() -> inspect.Type:
    return inspect.type_info(Config)


def _typed(value: Any, shape: inspect.Type, attr: str) -> Any:
    """What does not fit is left as it is, for the decoder to name."""
    match shape, value:
        case inspect.Metadata(type=inner), _:
            return _typed(value, inner, attr)
        case inspect.UnionType(types=(inner, inspect.NoneType())), _:
            return _typed(value, inner, attr)
        case inspect.StructType(fields=fields), dict():
            known = {f.name: _typed(value[f.name], f.type, f"{attr}.{f.name}") for f in fields if f.name in value}
            return value | known
        case inspect.ListType(item_type=inner), list():
            return [_typed(item, inner, f"{attr}.{index}") for index, item in enumerate(value)]
        case inspect.BoolType(), str():
            if (truth := _TRUTHS.get(value.strip().casefold())) is None:
                raise Invalid("Write true or false.", attr=attr[1:])
            return truth
        case inspect.IntType(), str():
            return _whole_number(value, attr[1:])
    return value


def _whole_number(text: str, attr: str) -> int:
    if attr.endswith("_seconds") and text.strip()[-1:].isalpha():  # 5m would be five million
        raise Invalid("Write a number of seconds with no unit, such as 86400 for a day.", attr=attr)
    return maximum_from(Kind.TOKENS, text.removesuffix("%") if attr.endswith("_percent") else text, attr)


def maximum_from(kind: Kind, written: int | str, attr: str) -> int:
    text = str(written).strip()
    if _EXPONENT.fullmatch(text):
        text = f"{Decimal(text).normalize():f}"
    return read_typed(kind, text, attr)


def maximum_as_written(kind: str, maximum: int) -> int | str:
    """Writes 1.125 dollars as 1.1250, since reading refuses a point that might separate thousands."""
    return re.sub("[$,]", "", as_typed(maximum)) if kind == Kind.COST else maximum
