"""Unresolved holds, and resolving one."""

from collections.abc import Sequence
from typing import Any

from django import forms

from apps.console import menus
from apps.console.policies.decisions import DecisionAction
from apps.console.policies.policies import PoliciesPage
from apps.core import clock
from apps.policies import selectors, services
from apps.policies.attributes import Attributes
from apps.policies.enforcement.lifecycle import AWAITING_OUTCOME
from apps.policies.models import Decision, Outcome
from apps.ui import paging
from apps.ui.forms import AmountField
from apps.workspaces.permissions import Permission


class Holds(PoliciesPage):
    title = "Policies"
    description = "Actions that were allowed but have no final outcome. Each holds its capacity until it gets one."
    template_name = "console/policies/holds.html"
    tab_menu = menus.POLICIES

    def context(self) -> dict[str, Any]:
        holds = selectors.find_decisions(self.access, unresolved=True).order_by("pk")
        page: paging.Page[Decision] = paging.numbered(self.request, holds)
        amounts, now = selectors.amounts_of(self.workspace.pk, page.items), clock.now()
        rows = [
            (decision, now - decision.created_at, [amount for amount in amounts[decision.pk] if amount.share.held])
            for decision in page.items
        ]
        return {"page": page, "rows": rows}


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


class Resolve(DecisionAction):
    description = "Check first, in the system that the action was for, whether it happened."
    permission = Permission.POLICY_EDIT
    form_class = ResolveForm
    submit_label = "Resolve hold"
    states = AWAITING_OUTCOME

    def describe(self) -> None:
        self.title = f"Resolve this {self.decision.action}"
        self.success_message = f"The hold of {self.decision.action} {self.decision.external_id} was resolved."

    def form_arguments(self) -> dict[str, Any]:
        return {"amounts": self.amounts}

    def save(self, form: ResolveForm) -> None:
        values = form.cleaned_data
        services.resolve_hold(
            self.access, self.decision.external_id, values["outcome"], values["reason"], form.actual()
        )
