"""Temporary increases: the list, and asking for, adding, answering and ending one."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django import forms
from django.utils import timezone

from apps.console import menus
from apps.core.errors import Conflict
from apps.limits.amounts import amount_field
from apps.limits.configuration import Configuration
from apps.limits.increases import selectors, services
from apps.limits.matrix import SPENDING_KINDS
from apps.limits.meter import Reading
from apps.limits.models import Increase
from apps.limits.rules import Cap, allowance, amount
from apps.limits.selectors import cap_by_id, editing_project, may_edit, may_read
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, FormPage
from apps.ui.forms import DateField, FilterForm, filter_field
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission

Status = Increase.Status


class IncreaseRow:
    def __init__(self, page: WorkspacePage, increase: Increase, cap: Cap) -> None:
        access = page.access
        self.increase, self.cap, self.status = increase, cap, increase.current_status
        self.amount = amount(cap.kind, increase.amount)
        self.limit_url = page.url("limit", cap.id) if may_read(access, cap.subject) else ""
        waits, is_own = self.status == Status.REQUESTED, selectors.is_own_request(access, increase)
        self.may_withdraw = waits and is_own
        self.may_answer = waits and not is_own and may_edit(access, cap.subject)
        self.may_end = self.status == Status.GRANTED and may_edit(access, cap.subject)


def increase_rows(page: WorkspacePage, configuration: Configuration, rows: Iterable[Increase]) -> list[IncreaseRow]:
    caps = configuration.caps
    return [IncreaseRow(page, each, caps[each.limit_id]) for each in rows if each.limit_id in caps]


class IncreaseFilters(FilterForm):
    status = filter_field("Status", "All statuses", Status.choices)


class Increases(WorkspacePage):
    template_name = "console/increases/list.html"
    title = "Limits"
    description = "A temporary increase adds to one limit until a date, and then lapses by itself."
    tab_menu = menus.LIMITS

    def context(self) -> dict[str, Any]:
        filters = IncreaseFilters(self.request.GET)
        page = paging.newest_first(self.request, selectors.find_increases(self.access, **filters.chosen))
        rows = increase_rows(self, Reading(self.workspace.pk).configuration, page.items)
        return {"filters": filters, "page": page, "increases": rows, "names_limits": True}


class IncreaseForm(forms.Form):
    amount = forms.Field()
    until = DateField(label="Last day", help_text="It lapses at the midnight that ends this day.")
    reason = forms.CharField(max_length=1000)

    def __init__(self, *args: Any, cap: Cap, needs_reason: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["amount"] = amount_field(cap.kind, label="Amount to add")
        if not needs_reason:
            self.fields["reason"].required, self.fields["reason"].label = False, "Reason (optional)"


class NewIncrease(FormPage):
    form_class = IncreaseForm
    needs_reason = False
    parents = [("Increases", "increases")]

    def load(self, limit_id: int = 0, **_: Any) -> None:
        self.reading = Reading(self.workspace.pk)
        self.limit_id, self.cap = limit_id, cap_by_id(self.reading.configuration, limit_id)
        self.description = f"“{self.cap.label}” allows {allowance(self.cap)} now. Limits above it still apply."

    def form_arguments(self) -> dict[str, Any]:
        """It starts on the last day of the limit's window."""
        cap, moment = self.cap, self.reading.now
        if cap.has_window:
            moment = self.reading.configuration.calendar.window(cap.period, moment).end - timedelta(seconds=1)
        return {"cap": cap, "needs_reason": self.needs_reason, "initial": {"until": timezone.localdate(moment)}}


class AddIncrease(NewIncrease):
    title = "Increase this limit for a while"
    submit_label = "Add increase"
    success_message = "Increase added."

    def load(self, limit_id: int = 0, **_: Any) -> None:
        super().load(limit_id)
        self.access.require(Permission.LIMIT_EDIT, editing_project(self.cap.subject))

    def save(self, form: IncreaseForm) -> None:
        services.add_increase(self.access, self.limit_id, **form.cleaned_data)


class RequestIncrease(NewIncrease):
    title = "Request an increase"
    submit_label = "Send request"
    success_message = "Request sent. Someone else who can edit the limit will answer it."
    needs_reason = True

    def load(self, limit_id: int = 0, **_: Any) -> None:
        super().load(limit_id)
        selectors.require_standing_to_request(self.access, self.cap)

    def save(self, form: IncreaseForm) -> None:
        services.request_increase(self.access, self.limit_id, **form.cleaned_data)


class OnOneIncrease(FormPage):
    parents = [("Increases", "increases")]

    def load(self, increase_id: int = 0, **_: Any) -> None:
        self.increase = selectors.increase_by_id(self.access, increase_id)
        self.cap = cap_by_id(Reading(self.workspace.pk).configuration, self.increase.limit_id)
        self.amount = amount(self.cap.kind, self.increase.amount)

    def settled(self) -> Conflict:
        status = self.increase.current_status.label
        return Conflict(f"The increase of “{self.cap.label}” by {self.amount} is {status} now, so nothing was done.")


class NoteForm(forms.Form):
    note = forms.CharField(label="Note (optional)", required=False, max_length=1000)


class GrantIncrease(OnOneIncrease):
    title = "Grant this increase?"
    form_class = NoteForm
    submit_label = "Grant increase"
    success_message = "Increase granted."
    approve = True

    def describe(self) -> None:
        self.access.require(Permission.LIMIT_EDIT, editing_project(self.cap.subject))
        increase = self.increase
        if increase.current_status != Status.REQUESTED:
            raise self.settled()
        self.description = (
            f"“{self.cap.label}” allows {allowance(self.cap)}. {increase.requested_by} asks for {self.amount} more "
            f"until {timezone.localtime(increase.until):%Y-%m-%d %H:%M}: {increase.reason}"
        )

    def save(self, form: NoteForm) -> None:
        services.answer_request(self.access, self.increase.pk, approve=self.approve, **form.cleaned_data)


class DeclineIncrease(GrantIncrease, ConfirmPage):
    title = "Decline this request?"
    submit_label = "Decline request"
    success_message = "Request declined."
    approve = False


class EndIncrease(OnOneIncrease, ConfirmPage):
    def describe(self) -> None:
        if self.increase.current_status not in Increase.OPEN:
            raise self.settled()
        if self.increase.status == Status.REQUESTED:
            self.title, self.submit_label = "Withdraw this request?", "Withdraw request"
            self.description = f"It asks for {self.amount} more in “{self.cap.label}”."
        else:
            self.title, self.submit_label = "End this increase now?", "End increase"
            self.description = f"“{self.cap.label}” loses {self.amount} at once."
            if self.cap.kind in SPENDING_KINDS:
                self.description += " If it is then full, the runs that it covers are stopped."

    def save(self, form: Any) -> None:
        status = services.end_increase(self.access, self.increase.pk).current_status
        self.success_message = f"Its status is now {status.label}."
