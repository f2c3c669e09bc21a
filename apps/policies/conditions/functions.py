"""The functions in which the library departs from the CEL specification, written as it specifies them.

The library's own cannot be replaced, so a condition is compiled with these under other names.
A TypeError means that CEL has no such function for those arguments.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache, partial
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

PREFIX = "standard_"

_OFFSET = re.compile(r"([+-]?)([01][0-9]|2[0-3]):([0-5][0-9])")
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]{1,100}")
_SPAN = r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(ns|us|ms|h|m|s)"
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_SPAN}){{1,6}})")
_NANOSECONDS = {"h": 3600 * 10**9, "m": 60 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_OF_A_TIMESTAMP: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda moment: moment.year,
    "getMonth": lambda moment: moment.month - 1,
    "getDate": lambda moment: moment.day,
    "getDayOfMonth": lambda moment: moment.day - 1,
    "getDayOfWeek": lambda moment: moment.isoweekday() % 7,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday - 1,
    "getHours": lambda moment: moment.hour,
    "getMinutes": lambda moment: moment.minute,
    "getSeconds": lambda moment: moment.second,
    "getMilliseconds": lambda moment: moment.microsecond // 1000,
}
_OF_A_DURATION: dict[str, Callable[[Decimal], Decimal]] = {
    "getHours": lambda seconds: seconds / 3600,
    "getMinutes": lambda seconds: seconds / 60,
    "getSeconds": lambda seconds: seconds,
    "getMilliseconds": lambda seconds: seconds % 1 * 1000,
}
TIME_GETTERS = frozenset(_OF_A_TIMESTAMP)

_zone_names = cache(available_timezones)


@cache  # it raises for any other name, so it keeps at most a few thousand
def zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-span if offset[1] == "-" else span)
    if name not in _zone_names():
        raise ValueError(f"{name[:60]!r} is not a time zone, such as 'Europe/London' or '+05:30'")
    return ZoneInfo(name)


def _seconds(span: timedelta) -> Decimal:
    return Decimal(span // timedelta(microseconds=1)) / 10**6


def _get(getter: str, value: Any, *zone_name: Any) -> int:
    if isinstance(value, datetime) and all(isinstance(name, str) for name in zone_name):
        return _OF_A_TIMESTAMP[getter](value.astimezone(zone(*zone_name) if zone_name else UTC))
    if isinstance(value, timedelta) and getter in _OF_A_DURATION and not zone_name:
        return int(_OF_A_DURATION[getter](_seconds(value)))
    raise TypeError


def check_duration(text: str) -> None:
    """Only for a policy that is being saved. Stored ones rely on the library, which reads '1h 30m' as an hour."""
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text[:60]!r} is not a duration, such as '90s' or '1h30m'")
    if sum(Decimal(number) * _NANOSECONDS[unit] for number, unit in re.findall(_SPAN, text)) >= 2**63:
        raise ValueError(f"the duration {text!r} is too long")


def _int(value: Any) -> int:
    if isinstance(value, datetime):
        return (value - _EPOCH) // timedelta(seconds=1)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise TypeError
    if isinstance(value, str) and not _WHOLE_NUMBER.fullmatch(value):
        raise ValueError(f"int() cannot read {value[:60]!r}")
    if not -(2**63) <= (number := int(value)) < 2**63:
        raise ValueError("int() overflows")
    return number


def _string(value: Any) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case str() | int():
            return str(value)
        case float():
            return f"{Decimal(repr(value)).normalize():f}"
        case bytes():
            return value.decode(errors="replace")  # as the library does, on which stored rules rely
        case timedelta():
            return f"{_seconds(value).normalize():f}s"
        case datetime():
            text = value.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="microseconds")
            return text.rstrip("0").removesuffix(".") + "Z"
    raise TypeError


STANDARD: dict[str, Callable[..., Any]] = {
    "size": len,  # of text, in characters
    "int": _int,
    "string": _string,
    **{getter: partial(_get, getter) for getter in TIME_GETTERS},
}
