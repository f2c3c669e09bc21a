"""Serializers that refuse what Django REST framework would ignore or coerce."""

import math
from datetime import UTC, date, datetime
from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request

from apps.core import money
from apps.core.api.json import decode, read_body
from apps.core.api.large import bounded_fields
from apps.core.errors import Invalid
from apps.core.validation import validate_one_line
from apps.core.waiting import LONGEST_WAIT_SECONDS

# Each field class, the JSON types that it takes, and how to say so.
_JSON_TYPES: list[tuple[Any, tuple[type, ...], str]] = [
    (serializers.BooleanField, (bool,), "true or false"),
    (serializers.IntegerField, (int, float), "a whole number"),
    (serializers.CharField | serializers.ChoiceField | serializers.DateField, (str,), "a string"),
    (serializers.ListField, (list,), "a list"),
]


def _check_type(field: Any, value: Any, attr: str) -> None:
    for field_class, types, expected in _JSON_TYPES:
        if isinstance(field, field_class) and value is not None and type(value) not in types:
            raise Invalid(f"Expected {expected}.", attr=attr)
    if isinstance(field, serializers.ListField) and value is not None:
        if field.max_length is not None and len(value) > field.max_length:
            raise Invalid(f"Give at most {field.max_length}.", attr=attr, code="max_length")
        for index, item in enumerate(value):
            _check_type(field.child, item, f"{attr}.{index}")


class StrictSerializer(serializers.Serializer[Any]):
    @classmethod
    def read(cls, request: Request, current: object = None) -> dict[str, Any]:
        """The checked fields of a new object or, given the `current` one, of a change to it."""
        serializer = cls(data=cls._checked(read_body(request, msgspec.Raw), current))
        serializer.partial = current is not None
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    @classmethod
    def _checked(cls, body: msgspec.Raw, current: object) -> dict[str, Any]:
        fields = cls().fields
        values = {}
        for name, text in bounded_fields(body, fields).items():
            try:
                values[name] = decode(text, object)
            except Invalid as error:
                raise Invalid(error.detail, attr=name) from None
            if not fields[name].read_only:
                _check_type(fields[name], values[name], name)
            # Sending back what a GET gave is fine; asking for another value must not pass in silence.
            elif current is None or values[name] != cls(current).data[name]:
                raise Invalid("This field cannot be set.", attr=name, code="fixed")
        return values


class StrictModelSerializer(StrictSerializer, serializers.ModelSerializer[Any]):
    def build_standard_field(self, field_name: str, model_field: Any) -> Any:
        field_class, options = super().build_standard_field(field_name, model_field)
        # The service applies this one. drf-spectacular would publish its pattern of what is forbidden as required.
        options["validators"] = [each for each in options.get("validators", ()) if each is not validate_one_line]
        return field_class, options


class QuerySerializer(serializers.Serializer[Any]):
    @classmethod
    def read(cls, request: Request) -> dict[str, Any]:
        serializer = cls(data={name: value for name, value in request.query_params.dict().items() if value})
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


def parse_day_or_time(text: str) -> date | datetime:
    """A time without an offset is refused, since its writer may mean UTC or the workspace's timezone."""
    try:
        parsed = date.fromisoformat(text) if len(text) <= len("2027-03-31") else datetime.fromisoformat(text)
    except ValueError:
        raise serializers.ValidationError("Write a date or a time, as in 2027-03-31T18:00:00Z.") from None
    if isinstance(parsed, datetime) and parsed.tzinfo is None:
        raise serializers.ValidationError("Give the time's offset, as in 2027-03-31T18:00:00Z.")
    return parsed


@extend_schema_field({"type": "string", "anyOf": [{"format": "date"}, {"format": "date-time"}]})
class DayOrTimeField(serializers.CharField):
    def to_internal_value(self, data: Any) -> Any:
        # A "+" that was not percent-encoded arrives as a space.
        parsed = parse_day_or_time(data.upper().replace(" ", "+") if "T" in data.upper() else data)
        # The first and the last day of the calendar overflow when they are moved to another timezone.
        if not isinstance(parsed, datetime):
            return min(max(parsed, date(1, 1, 3)), date(9999, 12, 29))
        try:
            return parsed.astimezone(UTC)
        except OverflowError:
            raise serializers.ValidationError("This time is out of range.") from None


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


class WaitQuery(QuerySerializer):
    wait = serializers.FloatField(default=0, min_value=0, help_text="Seconds; more than 30 is taken as 30.")

    def validate_wait(self, seconds: float) -> float:
        if math.isnan(seconds):
            raise serializers.ValidationError("A valid number is required.")
        return min(seconds, LONGEST_WAIT_SECONDS)
