"""Requests that wait for a person, and answering one."""

from typing import Any

from django import forms

from apps.console.policies import explaining
from apps.console.policies.decisions import DecisionAction
from apps.console.policies.policies import PoliciesPage
from apps.policies import selectors, services
from apps.policies.enforcement.handlers import is_requester
from apps.policies.models import Decision, State
from apps.ui import paging
from apps.workspaces.permissions import Permission

_APPROVALS_PER_PAGE = 20
_RECENT_ANSWERS = 10


class Approvals(PoliciesPage):
    title = "Approvals"
    description = "Requests that wait for a person, oldest first. Each expires after 24 hours with no answer."
    template_name = "console/policies/approvals.html"

    def context(self) -> dict[str, Any]:
        if not self.access.has(Permission.POLICY_READ):
            self.access.require(Permission.DECISION_APPROVE)
        waiting = selectors.find_decisions(self.access, state=State.AWAITING_APPROVAL).order_by("pk")
        page: paging.Page[Decision] = paging.numbered(self.request, waiting, _APPROVALS_PER_PAGE)
        answered = selectors.visible_decisions(self.access).filter(answered_at__isnull=False)
        verdicts = explaining.verdicts(self.access, page.items)
        return {
            "page": page,
            "rows": [(each, is_requester(self.access, each), verdicts[each.pk]) for each in page.items],
            "answered": answered.order_by("-answered_at")[:_RECENT_ANSWERS],
            "can_answer": self.access.has(Permission.DECISION_APPROVE),
        }


class NoteForm(forms.Form):
    note = forms.CharField(
        label="Note",
        max_length=1000,
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="Optional. Whoever asked will see it.",
    )


class Approve(DecisionAction):
    permission = Permission.DECISION_APPROVE
    form_class = NoteForm
    submit_label = "Approve"
    states = (State.AWAITING_APPROVAL,)
    approves = True

    def describe(self) -> None:
        action, answer = self.decision.action, "approved" if self.approves else "rejected"
        self.title = f"{self.submit_label} this {action}?"
        self.success_message = f"You {answer} {action} {self.decision.external_id}."

    def save(self, form: NoteForm) -> None:
        note = form.cleaned_data["note"]
        services.answer_approval(self.access, self.decision.external_id, approve=self.approves, note=note)


class Reject(Approve):
    submit_label = "Reject"
    is_dangerous = True
    approves = False
