from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core import money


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
