"""django-filter's filters, read by serializer fields.

Its own use Django's form fields, which ignore a value such as `exceeded=maybe` and word their errors differently.
"""

from functools import partial
from typing import Any

from django import forms
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core.api.serializers import DayOrTimeField
from apps.core.validation import LARGEST_AMOUNT


class _FormField(forms.Field):
    def __init__(self, serializer_field: Any, **options: Any) -> None:
        super().__init__(**options)
        self.serializer_field = serializer_field

    def to_python(self, value: Any) -> Any:
        try:
            return self.serializer_field.run_validation(value) if value else None
        except serializers.ValidationError as error:
            details: Any = error.detail
            # django-filter formats each message with `%`, and a message may quote the caller's value.
            problems = [forms.ValidationError("%(text)s", each.code, {"text": each}) for each in details]
            raise forms.ValidationError(problems) from None


class _Filter(filters.Filter):
    field_class = _FormField

    def __init__(self, serializer_field_class: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(label="", serializer_field=serializer_field_class(*arguments, **options))
        schema = self.extra["serializer_field"]
        if "max_length" in options:  # drf-spectacular leaves this bound out of a filter's schema
            schema = {"type": "string", "minLength": 1, "maxLength": schema.max_length, "description": schema.help_text}
        extend_schema_field(schema)(self)


BooleanFilter = partial(_Filter, serializers.BooleanField)
CharFilter = partial(_Filter, serializers.CharField)
ChoiceFilter = partial(_Filter, serializers.ChoiceField)
DayOrTimeFilter = partial(_Filter, DayOrTimeField)
IntegerFilter = partial(_Filter, serializers.IntegerField)
IdFilter = partial(IntegerFilter, min_value=1, max_value=LARGEST_AMOUNT)


class SelectorFilterSet(filters.FilterSet):
    """Gives all the filters at once to a selector, which the pages use too and which picks an index for them."""

    select: Any  # takes the key's access, and the filters that were given

    @property
    def view(self) -> Any:
        return self.request.parser_context["view"]

    def filter_queryset(self, queryset: QuerySet[Any]) -> Any:
        given = {name: value for name, value in self.form.cleaned_data.items() if value is not None}
        return self.select(self.view.access, **given)


class TimeSpanFilterSet(SelectorFilterSet):
    since = DayOrTimeFilter(
        help_text="A day in the workspace's timezone, or a time with its offset. Either is included."
    )
    until = DayOrTimeFilter(
        help_text="A day in the workspace's timezone, included, or a time with its offset, excluded."
    )
