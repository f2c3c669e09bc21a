"""Decisions and policies as callers see them."""

from datetime import datetime
from typing import Literal

import msgspec

from apps.policies.definitions import Definition
from apps.policies.lint import PolicyWarning, warnings_for
from apps.policies.models import Decision, Outcome, Policy, Result, State
from apps.policies.reports import EarlierOutcome, Excess
from apps.policies.restarts import Restart, restarts_between
from apps.policies.rules import Verdict
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

Directive = Literal["go", "wait", "stop"]
_DIRECTIVES: dict[str, Directive] = {
    State.PENDING: "go",
    State.AUTHORIZED: "go",
    State.EXECUTING: "go",
    State.AWAITING_APPROVAL: "wait",
}


class ApprovalAnswer(msgspec.Struct):
    approved: bool
    by: str
    at: datetime
    note: str


class DecisionAnswer(msgspec.Struct, kw_only=True):
    id: str | None  # None in a test
    action: str
    attributes: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET
    result: Result
    directive: Directive
    message: str
    state: State
    unauthorized: bool = False
    policies: dict[str, Verdict] | msgspec.UnsetType = msgspec.UNSET
    managed: bool = False
    outcome: Outcome | None = None
    earlier_outcomes: list[EarlierOutcome] | msgspec.UnsetType = msgspec.UNSET
    excesses: list[Excess] | msgspec.UnsetType = msgspec.UNSET
    approval: ApprovalAnswer | None = None
    created_at: datetime
    expires_at: datetime | None = None


def directive_for(state: str) -> Directive:
    return _DIRECTIVES.get(state, "stop")


def may_read(access: Access, decision: Decision) -> bool:
    """`selectors.visible_decisions` asks the same of the database."""
    if access.has(Permission.DECISION_REQUEST) and access.actor.user_id in (decision.requester_id, decision.claimer_id):
        return True
    if access.has(Permission.DECISION_APPROVE) and decision.result == Result.REQUIRE_APPROVAL:
        return True
    return access.has(Permission.POLICY_READ)


def answer_for(decision: Decision, *, in_full: bool = True) -> DecisionAnswer:
    """Large attributes are left out, since a list or a batch could hold a thousand of them."""
    answer = DecisionAnswer(
        id=decision.external_id,
        action=decision.action,
        result=decision.result,  # type: ignore[arg-type]
        directive=directive_for(decision.state),
        message=decision.message,
        state=decision.state,  # type: ignore[arg-type]
        unauthorized=decision.unauthorized,
        managed=decision.managed,
        outcome=decision.outcome or None,  # type: ignore[arg-type]
        created_at=decision.created_at,
        expires_at=decision.due_at,
    )
    if not in_full:
        answer.message = f"{State(decision.state).label}."
        return answer
    answer.policies = msgspec.Raw(decision.verdicts_json)  # type: ignore[assignment]
    if decision.attributes:
        answer.attributes = msgspec.Raw(decision.attributes)
    if decision.earlier_outcomes_json:
        answer.earlier_outcomes = decision.earlier_outcomes
    if decision.excesses_json:
        answer.excesses = decision.excesses
    if decision.answered_at:
        approved = bool(decision.approved)
        answer.approval = ApprovalAnswer(approved, decision.answered_by, decision.answered_at, decision.note)
    return answer


class PolicyAnswer(msgspec.Struct):
    slug: str
    name: str
    version: int | None
    revision: int
    draft: Definition
    published: Definition | None
    has_unpublished_changes: bool
    restarts: list[Restart]
    warnings: list[PolicyWarning]


def policy_answer(policy: Policy) -> PolicyAnswer:
    draft, published = policy.draft_definition, policy.published_definition
    return PolicyAnswer(
        slug=policy.slug,
        name=policy.name,
        version=policy.version,
        revision=policy.revision,
        draft=draft,
        published=published,
        has_unpublished_changes=policy.has_unpublished_changes,
        restarts=restarts_between(published, draft),
        warnings=warnings_for(draft),
    )


class VersionAnswer(msgspec.Struct):
    version: int
    published_at: datetime
    published_by: str
    restarts: list[Restart]
    policy: Definition


class GroupAnswer(msgspec.Struct):
    group: dict[str, str]
    settled: int
    held: int
    current: int
    changed_at: datetime
