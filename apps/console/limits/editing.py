"""Adding, editing and removing limits."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase

from apps.console.limits.forms import LimitForm, WindowForm
from apps.core.errors import Conflict, NotFound, Refusal
from apps.limits import selectors, services
from apps.limits.increases.wording import dropped_requests
from apps.limits.matrix import MATRIX, Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Subject, allowance
from apps.ui.form_views import ConfirmPage, EditPage, FormPage
from apps.ui.forms import show_refusal
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission


class _WindowRefused(Refusal):
    def __init__(self, row: WindowForm, refusal: Refusal) -> None:
        super().__init__(refusal.detail, attr=refusal.attr, code=refusal.code)
        self.row, self.status = row, refusal.status


class LimitFormPage(FormPage):
    template_name = "console/limits/form.html"
    form_class = LimitForm
    permission = Permission.LIMIT_EDIT
    parents = [("Limits", "limits")]

    def wants_to_save(self) -> bool:
        return super().wants_to_save() and "intent" not in self.request.POST

    def post(self, request: HttpRequest) -> HttpResponseBase:
        if self.wants_to_save():
            return super().post(request)
        form = LimitForm(request.POST, **self.form_arguments())
        form.forget_mistakes()
        return self.render("console/limits/overlaps.html" if request.POST["intent"] == "warn" else "", form=form)

    def save(self, form: LimitForm) -> None:
        if form.lost_a_row:
            raise Conflict("Someone else removed one of these windows in the meantime. Check the rest and save again.")
        with editing(self.access):
            for row in form.rows:
                try:
                    self._save_window(form, row)
                except Refusal as refusal:
                    raise _WindowRefused(row, refusal) from None

    def _save_window(self, form: LimitForm, row: WindowForm) -> None:
        values = dict(row.cleaned_data)
        if row.saved and row.saved.id:
            services.update_limit(self.access, row.saved.id, **values)
        else:
            assert form.chosen_subject is not None
            values["period"] = row.chosen_period
            services.create_limit(self.access, form.chosen_subject, kind=form.kind, **values)

    def show_again(self, form: LimitForm, refusal: Refusal) -> HttpResponse:
        if isinstance(refusal, _WindowRefused) and refusal.attr in refusal.row.fields:
            show_refusal(refusal.row, refusal)
            return self.render(form=form, status=refusal.status)
        return super().show_again(form, refusal)


class AddLimit(LimitFormPage):
    submit_label = "Create limit"
    success_message = "Limit created."

    def load(self, kind: str = "", **_: Any) -> None:
        if kind not in MATRIX:
            raise NotFound
        self.kind = Kind(kind)
        self.title = f"Limit {self.kind.label.lower()}"
        self.description = "In US dollars." if self.kind == Kind.COST else ""
        self.configuration = Reading(self.workspace.pk).configuration
        self.subject = self._fixed_subject()
        if self.subject:
            self.access.require(Permission.LIMIT_EDIT, selectors.editing_project(self.subject))
        elif Scope.WORKFLOW not in MATRIX[self.kind]:
            self.access.require(Permission.LIMIT_EDIT)

    def _fixed_subject(self) -> Subject | None:
        scope = self.request.GET.get("scope")
        if scope is None:
            return None
        subject = self.configuration.subject_at(scope, self.request.GET.get("subject"))
        if subject is None or subject.scope not in MATRIX[self.kind]:
            raise NotFound
        return subject

    def form_arguments(self) -> dict[str, Any]:
        return {"access": self.access, "configuration": self.configuration, "kind": self.kind, "subject": self.subject}


class OnOneLimit(WorkspacePage):
    def load(self, limit_id: int = 0, **_: Any) -> None:
        self.configuration = Reading(self.workspace.pk).configuration
        self.cap = selectors.editable_cap(self.access, self.configuration, limit_id)

    def crumbs(self) -> list[Link]:
        return [Link("Limits", self.url("limits")), Link(self.cap.shown_name, self.url("limit", self.cap.id))]


class EditLimit(OnOneLimit, LimitFormPage, EditPage):
    title = "Edit limit"
    submit_label = "Save limit"
    success_message = "Limit saved."

    def form_arguments(self) -> dict[str, Any]:
        return {
            "access": self.access,
            "configuration": self.configuration,
            "kind": self.cap.kind,
            "subject": self.cap.subject,
            "saved": self._windows(),
        }

    def forms_in(self, form: LimitForm) -> list[WindowForm]:
        return [row for row in form.rows if row.saved]

    def _windows(self) -> Sequence[Cap]:
        """The one that was asked for comes first, where the cursor lands."""
        if not self.cap.has_window:
            return [self.cap]
        caps = self.configuration.caps_of(self.cap.subject)
        windows = (cap for cap in caps if cap.kind == self.cap.kind and cap.has_window)
        return sorted(windows, key=lambda cap: (cap is not self.cap, list(Period).index(cap.period)))


class RemoveLimit(OnOneLimit, ConfirmPage):
    title = "Remove this limit?"
    submit_label = "Remove limit"
    success_message = "Limit removed."

    def describe(self) -> None:
        self.description = (
            f"“{self.cap.label}” allows {allowance(self.cap)}. It stops applying at once, and its count is lost. "
            f"To keep the count, turn it off instead. {dropped_requests(limit_id=self.cap.id)}"
        ).strip()

    def save(self, form: Any) -> str:
        services.delete_limit(self.access, self.cap.id or 0)
        return self.next_url() or self.url("limits")
