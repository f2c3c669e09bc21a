from typing import Any

from django import forms

from apps.limits.matrix import Kind, Period, Scope, Status
from apps.ui.forms import FilterForm, filter_field, search_field

PARALLEL = "parallel"  # stands in a URL for the period "", which there means any period


class LimitFilters(FilterForm):
    search = search_field("Search limits")
    kind = filter_field("Type", "All types", Kind.choices)
    scope = filter_field("Scope", "All scopes", Scope.choices)
    period = filter_field("Period", "All periods", [(value or PARALLEL, label) for value, label in Period.choices])
    status = filter_field("Status", "All statuses", Status.choices)

    @property
    def chosen(self) -> dict[str, Any]:
        chosen = dict(super().chosen)
        if status := chosen.pop("status", None):
            chosen["statuses"] = [status]
        return chosen | {"period": Period.NONE} if chosen.get("period") == PARALLEL else chosen


class ParentsFilter(FilterForm):
    include_parents = forms.BooleanField(label="Include parent limits")
