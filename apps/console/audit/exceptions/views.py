from collections.abc import Iterator, Sequence
from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponseBase

from apps.console.audit.exceptions.findings import Category, Exceptions
from apps.console.audit.exceptions.wording import CATEGORIES, Finding
from apps.console.usage.forms import DaysFilter
from apps.core import money
from apps.limits.meter import Reading
from apps.limits.models import OvershootBackfill
from apps.ui import paging
from apps.ui.spreadsheets import csv_download, csv_lines
from apps.ui.views import WorkspacePage
from apps.usage.grouping import days_of
from apps.workspaces.permissions import Permission

_HEADER = ("category", "at", "subject", "detail", "run", "actor", "tokens", "cost_usd")


class ExceptionFilters(DaysFilter):
    category = forms.ChoiceField(choices=[(key, key) for key in CATEGORIES], widget=forms.HiddenInput)


class ExceptionsPage(WorkspacePage):
    template_name = "console/audit/exceptions.html"
    title = "Exceptions"
    description = "Everything that happened outside the rules, in one place for an auditor."
    permission = Permission.AUDIT_READ

    def load(self, **_: Any) -> None:
        self.reading = Reading(self.workspace.pk)
        self.filters = ExceptionFilters(self.request.GET, self.reading)
        self.categories = Exceptions(self.access, self.reading, self.filters.window).categories()
        self.chosen = [each for each in self.categories if self.filters.chosen.get("category") in (None, each.key)]

    def context(self) -> dict[str, Any]:
        shown = next((each for each in self.chosen if each.total), self.chosen[0])
        page = paging.numbered(self.request, cast(Sequence[Finding], shown), size=25)
        return {
            "filters": self.filters,
            "categories": self.categories,
            "total": sum(each.total for each in self.categories),
            "shown": shown,
            "page": page,
            "with_runs": any(each.run for each in page.items),
            "with_usage": any(each.cost is not None for each in page.items),
            "backfilling": OvershootBackfill.objects.filter(pk=self.workspace.pk).exists(),
            "may_open_runs": self.access.has_anywhere(Permission.RUN_READ),
        }


class ExceptionsFile(ExceptionsPage):
    def get(self, request: HttpRequest) -> HttpResponseBase:
        self.filters.require_valid()
        days = days_of(self.reading.configuration.calendar, self.filters.window)
        name = f"{self.workspace.slug}-exceptions-{min(days)}-to-{max(days)}.csv"
        return csv_download(name, csv_lines(_HEADER, (row for each in self.chosen for row in self._rows(each))))

    def _rows(self, category: Category) -> Iterator[tuple[object, ...]]:
        zone = self.reading.configuration.calendar.zone
        for each in category:
            at = each.at.astimezone(zone).isoformat(timespec="seconds")
            detail = f"{each.detail}. {each.explanation}" if each.explanation else each.detail
            dollars = None if each.cost is None else money.as_decimal(each.cost)
            yield category.key, at, each.subject, detail, each.run, each.actor, each.tokens, dollars
