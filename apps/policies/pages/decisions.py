"""The decision log, unresolved holds and approvals."""

from collections.abc import Sequence
from typing import Any

from django import forms

from apps.core import clock
from apps.policies import selectors, services
from apps.policies.attributes import Attributes
from apps.policies.engine.handlers import is_requester
from apps.policies.engine.lifecycle import AWAITING_OUTCOME
from apps.policies.models import Decision, Outcome, ResolvedHold, Result, State
from apps.policies.pages.policies import PoliciesPage, PolicyTab, section_tabs
from apps.ui import paging
from apps.ui.forms import AmountField, FilterForm, filter_field, search_field
from apps.ui.navigation import Link
from apps.ui.views import FormPage
from apps.workspaces.permissions import Permission

_APPROVALS_PER_PAGE = 20
_RECENT_ANSWERS = 10


class DecisionFilters(FilterForm):
    search = search_field("Exact id or action")
    result = filter_field("Result", "Any result", Result.choices)
    state = filter_field("State", "Any state", State.choices)
    unauthorized = forms.BooleanField(label="Unauthorized only")


class PolicyDecisionFilters(DecisionFilters):
    result = None  # type: ignore[assignment]
    verdict = filter_field("Verdict", "Any verdict", Result.choices)
    field_order = ["search", "verdict"]


class DecisionLog(PoliciesPage):
    title = "Policies"
    description = "Every request, with its answer and what became of it."
    template_name = "policies/decisions.html"
    tab_menu = section_tabs

    def context(self) -> dict[str, Any]:
        return _log(self, DecisionFilters(self.request.GET))


class PolicyDecisions(PolicyTab):
    template_name = "policies/decisions.html"

    def context(self) -> dict[str, Any]:
        return _log(self, PolicyDecisionFilters(self.request.GET), self.policy.slug)


def _log(view: PoliciesPage, filters: FilterForm, policy: str = "") -> dict[str, Any]:
    page = paging.newest_first(view.request, selectors.log(view.access, policy=policy, **filters.chosen))
    rows = [
        (decision, {slug: verdict for slug, verdict in decision.verdicts.items() if policy in ("", slug)})
        for decision in selectors.decisions_in(page.items)
    ]
    return {"filters": filters, "page": page, "rows": rows}


class Holds(PoliciesPage):
    title = "Policies"
    description = "Actions that were allowed but have no final outcome. Each holds its capacity until it gets one."
    template_name = "policies/holds.html"
    tab_menu = section_tabs

    def context(self) -> dict[str, Any]:
        holds = selectors.find_decisions(self.access, unresolved=True).order_by("pk")
        page: paging.Page[Decision] = paging.numbered(self.request, holds)
        amounts, now = selectors.amounts_of(self.workspace.pk, page.items), clock.now()
        rows = [
            (decision, now - decision.created_at, [amount for amount in amounts[decision.pk] if amount.share.held])
            for decision in page.items
        ]
        return {"page": page, "rows": rows}


class UnderDecision(PoliciesPage):
    decision: Decision

    def load(self, **url_arguments: Any) -> None:
        self.decision = selectors.decision_by_id(self.access, url_arguments["id"])

    def crumbs(self) -> Sequence[Link]:
        return [Link(self.decision.action, self.url("decision", self.decision.external_id))]


class DecisionPage(UnderDecision):
    template_name = "policies/decision.html"

    def crumbs(self) -> Sequence[Link]:
        return [Link("Decisions", self.url("decisions"))]

    def context(self) -> dict[str, Any]:
        decision = self.decision
        resolutions = ResolvedHold.objects.filter(workspace=self.workspace, decision_external_id=decision.external_id)
        return {
            "title": decision.action,
            "decision": decision,
            "attributes": selectors.attributes_of(decision),
            "amounts": selectors.amounts_of(self.workspace.pk, [decision])[decision.pk],
            "resolution": resolutions.first(),
            "is_own": is_requester(self.access, decision),
            "can_answer": decision.state == State.AWAITING_APPROVAL and self.access.has(Permission.DECISION_APPROVE),
            "can_resolve": decision.state in AWAITING_OUTCOME and self.can_edit,
        }


class ResolveForm(forms.Form):
    outcome = forms.ChoiceField(
        label="What happened?",
        choices=[
            (Outcome.SUCCESS, "It was carried out: count it"),
            (Outcome.FAILURE, "It was not carried out: release the hold"),
        ],
        widget=forms.RadioSelect,
    )
    reason = forms.CharField(
        label="Reason", max_length=1000, widget=forms.Textarea({"rows": 2}), help_text="Goes into the audit trail."
    )

    def __init__(self, *args: Any, amounts: Sequence[selectors.Amount]) -> None:
        super().__init__(*args)
        self.held = {amount.counter.field: amount.share.amount for amount in amounts if amount.counter.field}
        for index, (path, held) in enumerate(self.held.items()):
            self.fields[f"amount_{index}"] = AmountField(
                label=f"Actual {'.'.join(path)}",
                required=False,
                help_text=f"If it was carried out, but not for {held:,}.",
            )
        self.order_fields(["outcome", *(name for name in self.fields if name != "reason")])

    def actual(self) -> Attributes:
        given = {path: self.cleaned_data[f"amount_{index}"] for index, path in enumerate(self.held)}
        return Attributes.with_values({path: amount for path, amount in given.items() if amount is not None})


class Resolve(UnderDecision, FormPage):
    title = "Resolve this hold"
    description = "Check first, in the system that the action was for, whether it happened."
    permission = Permission.POLICY_EDIT
    form_class = ResolveForm
    submit_label = "Resolve hold"
    success_message = "The hold was resolved."

    def form_arguments(self) -> dict[str, Any]:
        return {"amounts": selectors.amounts_of(self.workspace.pk, [self.decision])[self.decision.pk]}

    def save(self, form: ResolveForm) -> None:
        values = form.cleaned_data
        services.resolve_hold(
            self.access, self.decision.external_id, values["outcome"], values["reason"], form.actual()
        )


class Approvals(PoliciesPage):
    title = "Approvals"
    description = "Requests that wait for a person, oldest first. Each expires after 24 hours with no answer."
    template_name = "policies/approvals.html"

    def context(self) -> dict[str, Any]:
        if not self.access.has(Permission.POLICY_READ):
            self.access.require(Permission.DECISION_APPROVE)
        waiting = selectors.find_decisions(self.access, state=State.AWAITING_APPROVAL).order_by("pk")
        page: paging.Page[Decision] = paging.numbered(self.request, waiting, _APPROVALS_PER_PAGE)
        answered = selectors.visible_decisions(self.access).filter(answered_at__isnull=False)
        return {
            "page": page,
            "rows": [(decision, is_requester(self.access, decision)) for decision in page.items],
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


class Approve(UnderDecision, FormPage):
    title = "Approve this request?"
    permission = Permission.DECISION_APPROVE
    form_class = NoteForm
    submit_label = "Approve"
    success_message = "The request was approved."
    approves = True

    def context(self) -> dict[str, Any]:
        return {"description": f"{self.decision.action}, asked for by {self.decision.requested_by}."}

    def save(self, form: NoteForm) -> None:
        note = form.cleaned_data["note"]
        services.answer_approval(self.access, self.decision.external_id, approve=self.approves, note=note)


class Reject(Approve):
    title = "Reject this request?"
    submit_label = "Reject"
    success_message = "The request was rejected."
    is_dangerous = True
    approves = False
