from typing import Any

from apps.limits.matrix import Kind
from apps.ui.forms import AmountField
from apps.ui.money import MoneyField


def amount_field(kind: str, **options: Any) -> AmountField:
    return MoneyField(**options) if kind == Kind.COST else AmountField(**options)
