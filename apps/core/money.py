"""US dollars. Inside, an amount is a whole number of nano-dollars, so that sums are exact."""

import re
from functools import lru_cache

DOLLAR = 10**9
CENT = DOLLAR // 100
# Several of these still add up within 64 bits.
LARGEST_COST = 10**9 * DOLLAR

DECIMAL_PATTERN = r"[0-9]{1,30}(\.[0-9]{1,30})?"


def parse(text: str, largest: int = LARGEST_COST) -> int:
    """Reads a plain decimal such as "250.00". Raises ValueError with words for whoever wrote it."""
    if not re.fullmatch(DECIMAL_PATTERN, text):
        raise ValueError('Write dollars as a decimal string of 0 or more, such as "250.00".')
    whole, _, fraction = text.partition(".")
    if len(fraction := fraction.rstrip("0")) > 9:
        raise ValueError("Use at most 9 decimal places.")
    amount = int(whole + fraction.ljust(9, "0"))
    if amount > largest:
        raise ValueError(f"The most allowed is {show(largest)}.")
    return amount


@lru_cache(maxsize=256)
def as_decimal(amount: int) -> str:
    """Exact, for the API and for files: "250.00", "0.000015"."""
    return _written(amount, "", "")


def show_exact(amount: int) -> str:
    """As in $1,250.004215."""
    return _written(amount, "$", ",")


def show(amount: int) -> str:
    """For people: $1,250.00 or, below a dollar, three significant digits such as $0.0000152.

    The rest is cut off, not rounded, so that a limit with room left never reads as full.
    """
    size = abs(amount)
    step = min(CENT, 10 ** max(len(str(size)) - 3, 0))
    return show_exact(size // step * step * (-1 if amount < 0 else 1))


def _written(amount: int, symbol: str, grouping: str) -> str:
    whole, fraction = divmod(abs(amount), DOLLAR)
    decimals = f"{fraction:09}".rstrip("0").ljust(2, "0")
    return f"{'-' if amount < 0 else ''}{symbol}{whole:{grouping}}.{decimals}"
