"""Whole numbers as people type them."""

import re
from fractions import Fraction

from apps.core.validation import LARGEST_AMOUNT

_LONGEST_TEXT = 40
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_SHAPE = re.compile(r"(?P<number>[\d.,\s_'\u2019]*\d)\s*(?P<suffix>[kmb]?)", re.IGNORECASE | re.UNICODE)
_NUMBER = re.compile(
    r"""(?P<whole>
            \d*
          | (?!0)\d{1,3} (?P<separator>[.,\s_'\u2019]) \d{3} (?:(?P=separator)\d{3})*
          | (?!0)\d{1,2} (?:,\d{2})+ ,\d{3}  # lakhs and crores
        )
        (?: (?!(?P=separator)) \. (?P<fraction>\d+) )?""",
    re.VERBOSE,
)
_POINT_OR_THOUSANDS = re.compile(r"(?!0)\d{1,3}\.\d{3}")
_DECIMAL_COMMA = re.compile(r"\d+,\d{1,2}")
_EXAMPLES = "Write a whole number, such as 20,000,000, 20M or 500k."


def read_amount(text: str) -> int:
    """Raises ValueError, with words for the person, rather than guess."""
    text = text.strip()
    shape = _SHAPE.fullmatch(text) if len(text) <= _LONGEST_TEXT else None
    if shape is None:
        raise ValueError("Write a number that is 0 or more." if text.startswith("-") else _EXAMPLES)
    number, suffix = shape["number"], shape["suffix"]
    if _POINT_OR_THOUSANDS.fullmatch(number):
        as_decimal = number.rstrip("0").rstrip(".")
        raise ValueError(_either(text, number.replace(".", ",") + suffix, as_decimal + suffix))
    if _DECIMAL_COMMA.fullmatch(number):
        raise ValueError(_either(text, number.replace(",", ".") + suffix, number.replace(",", "") + suffix))
    parts = _NUMBER.fullmatch(number)
    if parts is None:
        raise ValueError(_EXAMPLES)
    digits, fraction = re.sub(r"\D", "", parts["whole"]), parts["fraction"] or ""
    value = Fraction(int(digits + fraction), 10 ** len(fraction)) * _MULTIPLIERS[suffix.casefold()]
    if value.denominator != 1:
        raise ValueError(f"{text} is not a whole number.")
    if value > LARGEST_AMOUNT:
        raise ValueError(f"The largest number allowed is {LARGEST_AMOUNT:,}.")
    return int(value)


def _either(text: str, one: str, other: str) -> str:
    return f"Does {text} mean {one} or {other}? Write it in full, such as 1500, or with a letter, such as 1.5k."


def compact(value: float) -> str:
    """As in 1.5M, for chart axes. A figure that is enforced is always written out."""
    for suffix, size in (("T", 10**12), ("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if abs(value) >= size * 0.9995:
            return f"{float(f'{value / size:.3g}'):g}{suffix}"
    return f"{value:g}"
