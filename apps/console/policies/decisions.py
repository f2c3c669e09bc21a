"""The decision log, and one decision."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.functional import cached_property

from apps.console import menus
from apps.console.policies import explaining
from apps.console.policies.policies import PoliciesPage, PolicyTab
from apps.policies import selectors
from apps.policies.enforcement.handlers import is_requester
from apps.policies.enforcement.lifecycle import AWAITING_OUTCOME
from apps.policies.models import Decision, ResolvedHold, Result, State
from apps.ui import paging
from apps.ui.form_views import FormPage
from apps.ui.forms import DateField, FilterForm, filter_field, search_field
from apps.ui.navigation import Link
from apps.workspaces.permissions import Permission


class DecisionFilters(FilterForm):
    search = search_field("Exact id or action")
    attribute = search_field("Attribute, as in customer=42")
    since = DateField(label="From")
    until = DateField(label="To")
    result = filter_field("Result", "Any result", Result.choices)
    state = filter_field("State", "Any state", State.choices)
    unauthorized = forms.BooleanField(label="Unauthorized only")
    exceeded = forms.BooleanField(label="Above their amount only")


class PolicyDecisionFilters(DecisionFilters):
    result = None  # type: ignore[assignment]
    verdict = filter_field("Verdict", "Any verdict", Result.choices)
    field_order = ["search", "attribute", "since", "until", "verdict"]


class DecisionLog(PoliciesPage):
    title = "Policies"
    description = "Every request, with its answer and what became of it."
    template_name = "console/policies/decisions.html"
    tab_menu = menus.POLICIES

    def context(self) -> dict[str, Any]:
        return _log(self, DecisionFilters(self.request.GET))


class PolicyDecisions(PolicyTab):
    outlives_the_policy = True
    template_name = "console/policies/decisions.html"

    def context(self) -> dict[str, Any]:
        return _log(self, PolicyDecisionFilters(self.request.GET), self.policy.slug)


def _log(view: PoliciesPage, filters: DecisionFilters, policy: str = "") -> dict[str, Any]:
    page = paging.newest_first(view.request, selectors.log(view.access, policy=policy, **filters.chosen))
    rows = [
        (decision, {slug: verdict for slug, verdict in decision.verdicts.items() if policy in ("", slug)})
        for decision in selectors.decisions_in(page.items)
    ]
    return {"filters": filters, "page": page, "rows": rows}


class UnderDecision(PoliciesPage):
    decision: Decision

    def load(self, **url_arguments: Any) -> None:
        self.decision = selectors.decision_by_id(self.access, url_arguments["id"])

    @cached_property
    def amounts(self) -> list[selectors.Amount]:
        return selectors.amounts_of(self.workspace.pk, [self.decision])[self.decision.pk]


class DecisionPage(UnderDecision):
    template_name = "console/policies/decision.html"
    parents = [("Decisions", "decisions")]

    def context(self) -> dict[str, Any]:
        decision = self.decision
        resolutions = ResolvedHold.objects.filter(workspace=self.workspace, decision_external_id=decision.external_id)
        return {
            "title": decision.action,
            "decision": decision,
            "attributes": selectors.attributes_of(decision),
            "amounts": [amount for amount in self.amounts if amount.share.amount],
            "timeline": explaining.timeline(decision, resolutions.first()),
            "verdicts": explaining.verdicts(self.access, [decision])[decision.pk],
            "is_own": is_requester(self.access, decision),
            "can_answer": decision.state == State.AWAITING_APPROVAL and self.access.has(Permission.DECISION_APPROVE),
            "can_resolve": decision.state in AWAITING_OUTCOME and self.can_edit,
        }


class DecisionAction(UnderDecision, FormPage):
    """A dialog that shows the request that it is about, and has no button once it is too late."""

    template_name = "console/policies/decision_action.html"
    states: Sequence[State]

    def crumbs(self) -> Sequence[Link]:
        return [Link(self.decision.action, self.url("decision", self.decision.external_id))]

    def facts(self) -> Any:
        return self.decision.state, self.decision.outcome, [amount.share for amount in self.amounts]

    def context(self) -> dict[str, Any]:
        return {
            "decision": self.decision,
            "summary": explaining.summary(self.decision),
            "amounts": [amount for amount in self.amounts if amount.share.held and amount.counter.field],
            "is_too_late": self.decision.state not in self.states,
        }
