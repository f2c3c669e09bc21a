"""US dollars. Inside, an amount is a whole number of nano-dollars, so that sums are exact."""

import re
from collections.abc import Collection
from functools import lru_cache

DOLLAR = 10**9
CENT = DOLLAR // 100
_CENTS, _PLACES = 2, 9  # the fewest decimal places that are written, and the most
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


def show(amount: int, places: int | None = None) -> str:
    """Rounded, for people: $1,250.00 or $0.0000153. What would round to nothing is written as <$0.01."""
    places = places or places_for([amount])
    rounded = _rounded(abs(amount), places)
    if amount and not rounded:
        return f"{'<' if amount > 0 else '>-'}{_written(_step(places), '$', ',', places)}"
    return _written(rounded if amount > 0 else -rounded, "$", ",", places)


def places_for(amounts: Collection[int], *, exact: bool = False) -> int:
    """The decimal places for amounts that stand together: cents or, below a dollar, three digits of the largest."""
    sizes = [abs(amount) for amount in amounts]
    if not exact:
        most = _three_digits_of(max(sizes, default=0))
        sizes = [_rounded(size, most) for size in sizes]
    return max(map(_places_in, sizes), default=_CENTS)


def show_against(used: int, maximum: int) -> str:
    """Rounded like `show`, but never across the maximum, so that it reads as full only if it is."""
    if not maximum:
        return show(used)
    places = max(_three_digits_of(maximum), _places_in(maximum))
    below = maximum - _step(places)
    return show(below if 0 < below < used < maximum else used, places)


def _three_digits_of(size: int) -> int:
    return min(max(_PLACES + 3 - len(str(size)), _CENTS), _PLACES)


def _places_in(size: int) -> int:
    return max(len(f"{size % DOLLAR:09}".rstrip("0")), _CENTS)


def _step(places: int) -> int:
    return int(10 ** (_PLACES - places))


def _rounded(size: int, places: int) -> int:
    step = _step(places)
    return (size + step // 2) // step * step


def _written(amount: int, symbol: str, grouping: str, places: int = _CENTS) -> str:
    whole, fraction = divmod(abs(amount), DOLLAR)
    decimals = f"{fraction:09}".rstrip("0").ljust(places, "0")
    return f"{'-' if amount < 0 else ''}{symbol}{whole:{grouping}}.{decimals}"
