"""Dollars as people type them."""

import re
from typing import Any

from django import forms
from django.urls import reverse_lazy

from apps.core import money
from apps.ui.amounts import read_amount
from apps.ui.forms import AmountField

_LONGEST_TEXT = 50
_CURRENCY = re.compile(r"\A(?:US\$|\$|USD)\s*|\s*(?:\$|USD)\Z", re.IGNORECASE)
_WITH_CENTS = re.compile(r"(?P<whole>[^.]*)\.(?P<fraction>[0-9]+)")
_POINT_OR_THOUSANDS = re.compile(r"(?!0)[0-9]{1,3}\.[0-9]{3}")
_DECIMAL_COMMA = re.compile(r"[0-9.]+,[0-9]{1,2}")
_EXAMPLES = "Write an amount in US dollars, such as 250, $1,250.50 or 2k."


def read_money(text: str, largest: int = money.LARGEST_COST) -> int:
    """In nano-dollars. Raises ValueError, with words for the person, rather than guess."""
    if len(text := text.strip()) > _LONGEST_TEXT:
        raise ValueError(_EXAMPLES)
    number = _CURRENCY.sub("", text)
    if _POINT_OR_THOUSANDS.fullmatch(number) and int(number.replace(".", "")) * money.DOLLAR < largest:
        raise ValueError(f"Does {number} mean {number.replace('.', ',')} or {number}0? Write it as one of those.")
    if _DECIMAL_COMMA.fullmatch(number):
        raise ValueError(f"Write cents after a point, as in {number.replace('.', '').replace(',', '.')}.")
    parts = _WITH_CENTS.fullmatch(number)
    whole, fraction = (parts["whole"] or "0", parts["fraction"]) if parts else (number, "0")
    if parts and not whole[-1].isdigit():
        raise ValueError(_EXAMPLES)
    try:
        dollars = read_amount(whole)
    except ValueError:
        raise ValueError("Write an amount that is 0 or more." if "-" in number[:1] else _EXAMPLES) from None
    return money.parse(f"{dollars}.{fraction}", largest)


def as_typed(amount: int) -> str:
    """What `read_money` takes back without asking."""
    text = money.show_exact(amount)
    return f"{text}0" if _POINT_OR_THOUSANDS.fullmatch(text[1:]) else text


class MoneyField(AmountField):
    """Reads 250, $1,250.50 or 2k, as nano-dollars."""

    largest = money.LARGEST_COST

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return super().widget_attrs(widget) | {"data-amount": reverse_lazy("dollars")}

    def prepare_value(self, value: Any) -> Any:
        return as_typed(value) if isinstance(value, int) else value

    def read(self, text: str) -> int:
        return read_money(text, self.largest)
