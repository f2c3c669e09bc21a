from datetime import date, timedelta
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import dateformat

from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.limits.windows import Window
from apps.llm_models.selectors import known_models
from apps.ui.forms import DateField, FilterForm, filter_field
from apps.usage import report
from apps.usage.statements import month_of
from apps.usage.sums import last_days, today
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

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
    by = filter_field("Group by", "By project", [(by, f"By {by}") for by in report.By.values[1:]])
    project = filter_field("Project", "All projects")
    workflow = filter_field("Workflow", "All workflows")
    model = filter_field("Model", "All models")

    def __init__(self, data: QueryDict, reading: Reading, access: Access) -> None:
        super().__init__(data, reading)
        fields: dict[str, Any] = self.fields
        for scope in (Scope.PROJECT, Scope.WORKFLOW):
            subjects = reading.configuration.subjects(scope)
            fields[scope].choices += sorted(
                (each.path, each.name if scope == Scope.PROJECT else each.path)
                for each in subjects
                if access.has(Permission.LIMIT_READ, each.project_id)
            )
        fields["model"].choices += sorted({each.slug: each.name for each in known_models(access.workspace_id)}.items())

    @property
    def grouping(self) -> tuple[report.By, Kind]:
        return report.By(self.chosen.get("by", report.By.PROJECT)), Kind(self.chosen.get("measure", Kind.COST))

    @property
    def subjects(self) -> dict[str, str]:
        return {name: self.chosen.get(name, "") for name in ("project", "workflow", "model")}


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
