from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core import money


@extend_schema_field({"type": "string", "pattern": f"^-?{money.DECIMAL_PATTERN}$"})
class MoneyField(serializers.CharField):
    """Dollars as a decimal string outside, and nano-dollars inside."""

    def __init__(self, largest: int = money.LARGEST_COST, **options: Any) -> None:
        options.setdefault("help_text", 'US dollars, as in "250.00".')
        super().__init__(**options)
        self._largest = largest

    def to_internal_value(self, data: Any) -> Any:
        try:
            return money.parse(super().to_internal_value(data), self._largest)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, value: Any) -> str:
        return money.as_decimal(value)
