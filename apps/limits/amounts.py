"""A limit's amounts from outside: whole numbers or, for cost, dollars."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core import money
from apps.core.errors import Invalid
from apps.core.validation import LARGEST_AMOUNT
from apps.limits.matrix import Kind
from apps.ui import amounts
from apps.ui.forms import AmountField
from apps.ui.money import MoneyField, read_money


def read_amount(kind: str, value: Any, attr: str) -> int:
    if kind == Kind.COST:
        try:
            # A JSON number with a fraction has already lost its exact value.
            return money.parse(str(value) if type(value) in (str, int) else "")
        except ValueError as error:
            raise Invalid(str(error), attr=attr) from None
    if type(value) not in (int, float) or not 0 <= value <= LARGEST_AMOUNT or value != int(value):
        raise Invalid(f"Expected a whole number from 0 to {LARGEST_AMOUNT:,}.", attr=attr)
    return int(value)


def read_typed(kind: str, text: str, attr: str) -> int:
    """As a person writes it: 20M, or $1,250.50."""
    try:
        return read_money(text) if kind == Kind.COST else amounts.read_amount(text)
    except ValueError as error:
        raise Invalid(str(error), attr=attr) from None


def amount_field(kind: str, **options: Any) -> AmountField:
    return MoneyField(**options) if kind == Kind.COST else AmountField(**options)


@extend_schema_field(
    {
        "oneOf": [
            {"type": "integer", "minimum": 0},
            {"type": "string", "pattern": f"^{money.DECIMAL_PATTERN}$", "description": "US dollars, for cost."},
        ]
    }
)
class LimitAmount(serializers.Field[Any, Any, Any, Any]):
    """Passes the value on as it is, since only the limit's kind says how to read it."""

    def to_internal_value(self, data: Any) -> Any:
        return data

    def to_representation(self, value: Any) -> Any:
        return value
