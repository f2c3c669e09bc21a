from datetime import date, timedelta
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import dateformat

from apps.core.validation import NAME_LENGTH
from apps.counters.counter import Window
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.ui.forms import DateField, FilterForm, filter_field
from apps.ui.widgets import LongSelect
from apps.usage import report
from apps.usage.selectors import readable_names
from apps.usage.statements import month_of
from apps.usage.sums import last_days, today
from apps.workspaces.access import Access

_LAST_DAYS = {"7": 7, "": 30, "90": 90}
_MONTHS_OFFERED = 12


def recent_months(reading: Reading, number: int = _MONTHS_OFFERED) -> list[date]:
    months = [today(reading).replace(day=1)]
    while len(months) < number:
        months.append((months[-1] - timedelta(days=1)).replace(day=1))
    return months


class MonthField(DateField):
    """Any month, written as 2027-03."""

    input_formats = ["%Y-%m"]
    default_error_messages = {"invalid": "Write the month as in 2027-03."}


class DaysFilter(FilterForm):
    """The last so many days, or a month."""

    days = forms.CharField(label="Days", widget=forms.Select)

    def __init__(self, data: QueryDict, reading: Reading) -> None:
        super().__init__(data)
        self.reading = reading
        self.fields["days"].widget.choices = [
            *((value, f"Last {number} days") for value, number in _LAST_DAYS.items()),
            *((f"{month:%Y-%m}", dateformat.format(month, "F Y")) for month in recent_months(reading)),
        ]

    def clean_days(self) -> Window:
        text = self.cleaned_data["days"]
        if text in _LAST_DAYS:
            return last_days(self.reading, _LAST_DAYS[text])
        return month_of(self.reading, MonthField().clean(text))

    @property
    def window(self) -> Window:
        window: Window = self.chosen.get("days") or last_days(self.reading, _LAST_DAYS[""])
        return window


class UsageFilters(DaysFilter):
    measure = filter_field("Measure", "Cost", [(kind.value, kind.label) for kind in report.MEASURES[1:]])
    by = filter_field("Group by", "By project", [(by, f"By {label}") for by, label in report.By.choices[1:]])
    project = filter_field("Project", "All projects")
    workflow = filter_field("Workflow", "All workflows")
    model = filter_field("LLM model", "All LLM models")
    model_name = forms.CharField(label="Model name", max_length=NAME_LENGTH, strip=False, widget=LongSelect)

    def __init__(self, data: QueryDict, reading: Reading, access: Access) -> None:
        super().__init__(data, reading)
        fields: dict[str, Any] = self.fields
        # A deleted subject and a reported name are chosen from the page's rows, so a list has only the chosen one.
        for scope in (Scope.PROJECT, Scope.WORKFLOW, Scope.MODEL):
            fields[scope].choices += sorted(
                (each.path, (each._replace(name=each.path or "") if scope == Scope.WORKFLOW else each).label)
                for each in readable_names(access, reading, scope).values()
                if not each.deleted or each.path == data.get(scope)
            )
        if name := data.get("model_name"):
            fields["model_name"].widget.choices = [("", "All model names"), (name, name)]
        else:
            del fields["model_name"]

    @property
    def grouping(self) -> tuple[report.By, Kind]:
        return report.By(self.chosen.get("by", report.By.PROJECT)), Kind(self.chosen.get("measure", Kind.COST))

    @property
    def subjects(self) -> dict[str, str]:
        return {name: self.chosen.get(name, "") for name in ("project", "workflow", "model", "model_name")}


class StatementFilters(FilterForm):
    month = MonthField(label="Month", widget=forms.Select)

    def __init__(self, data: QueryDict, reading: Reading) -> None:
        super().__init__(data)
        self.reading = reading
        months = recent_months(reading, 2 * _MONTHS_OFFERED)
        self.fields["month"].widget.choices = [(f"{month:%Y-%m}", dateformat.format(month, "F Y")) for month in months]

    @property
    def first_day(self) -> date:
        day: date = self.chosen.get("month") or today(self.reading).replace(day=1)
        return day
