"""What each command does. A handler refuses only before it has changed anything."""

import hashlib
import hmac

import msgspec

from apps.core.errors import Conflict, Forbidden
from apps.engine.commands import new_id, require_same
from apps.events.models import EventType
from apps.policies import bodies, messages, rules
from apps.policies.enforcement import lifecycle
from apps.policies.enforcement.context import DECISIONS, DecisionContext
from apps.policies.models import Decision, Result, State
from apps.workspaces.access import Access


def require_same_request(decision: Decision, body: bodies.Decide) -> None:
    require_same(
        "Decision",
        decision.external_id,
        action=(decision.action, body.action),
        attributes=(decision.fingerprint, body.fingerprint),
        managed=(decision.managed, body.managed),
        expires_in_seconds=(decision.expires_in_seconds, body.expires_in_seconds),
    )


def decide(ctx: DecisionContext, access: Access, body: bodies.Decide, cases: list[rules.Case]) -> Decision:
    rulings = [rules.rule_on(case, body.action, body.given, ctx.standing) for case in cases]
    result = rules.result_of(rulings)
    shares = []
    for ruling in rulings:
        shares += ruling.case.counted
        if Result.BLOCK not in (result, ruling.verdict.verdict):
            for share in ruling.case.counted:
                ctx.hold(share)
    decision = DECISIONS.new(
        id=ctx.lock.next_id(),
        workspace_id=access.workspace_id,
        external_id=body.id or new_id(),
        action=body.action,
        fingerprint=body.fingerprint,
        managed=body.managed,
        expires_in_seconds=body.expires_in_seconds,
        requested_by=access.actor.name,
        requester_id=access.actor.user_id,
        created_at=ctx.now,
        result=result,
        verdicts_json=msgspec.json.encode({ruling.case.policy.slug: ruling.verdict for ruling in rulings}).decode(),
    )
    ctx.add(decision, body.given.text, rulings)
    state = lifecycle.first_state(result, managed=body.managed)
    lifecycle.move(ctx, decision, state, messages.explain(result, rulings), shares)
    if state == State.AWAITING_APPROVAL:
        ctx.announce(EventType.DECISION_AWAITING_APPROVAL, decision)
    return decision


def outcome(ctx: DecisionContext, access: Access, decision: Decision, body: bodies.OutcomeReport) -> None:
    if decision.managed:
        raise Conflict(f"Decision {decision.external_id!r} is managed: its claimer reports to /execution.")
    lifecycle.report(ctx, decision, body.outcome, body.given)


def approval(ctx: DecisionContext, access: Access, decision: Decision, body: bodies.Approval) -> None:
    if body.approve and is_requester(access, decision):
        raise Forbidden("Whoever asked for a decision cannot approve it.", code="self_approval")
    note = (body.note or "").strip()
    if decision.approved == body.approve and _is_user(access, decision.answerer_id) and note in ("", decision.note):
        return  # a retry
    if decision.answered_at:
        answer = f"{'approved' if decision.approved else 'rejected'} by {decision.answered_by}"
        raise Conflict(f"Decision {decision.external_id!r} was already {answer}, so this answer was not recorded.")
    if decision.state != State.AWAITING_APPROVAL:
        raise Conflict(f"Decision {decision.external_id!r} is not awaiting approval. {decision.message}")
    decision.approved, decision.note = body.approve, note
    decision.answered_by, decision.answerer_id, decision.answered_at = access.actor.name, access.actor.user_id, ctx.now
    state = lifecycle.first_state(Result.ALLOW, managed=decision.managed) if body.approve else State.REJECTED
    message = f"{'Approved' if body.approve else 'Rejected'} by {access.actor.name}"
    lifecycle.move(ctx, decision, state, f"{message}: {decision.note}" if decision.note else f"{message}.")
    ctx.announce(EventType.DECISION_ANSWERED, decision)


def is_requester(access: Access, decision: Decision) -> bool:
    return _is_user(access, decision.requester_id)


def _is_user(access: Access, user_id: int | None) -> bool:
    """By id, because two keys may have one name."""
    return user_id is not None and user_id == access.actor.user_id


def claim(ctx: DecisionContext, access: Access, decision: Decision, body: bodies.Claim) -> None:
    if _is_claimed_with(decision, body.claim_id):
        return
    name = f"Decision {decision.external_id!r}"
    if not decision.managed:
        raise Conflict(f"{name} is not managed, so there is nothing to claim.", code="not_managed")
    if decision.claim_digest:
        raise Conflict(f"{name} has been claimed by someone else.", code="already_claimed")
    if decision.state != State.AUTHORIZED:
        code = "expired" if decision.state == State.EXPIRED else "not_allowed"
        raise Conflict(f"{name} cannot be claimed. {decision.message}", code=code)
    decision.claim_digest = _digest(body.claim_id)
    decision.claimer_id, decision.claimed_at = access.actor.user_id, ctx.now
    lifecycle.move(ctx, decision, State.EXECUTING)


def execution(ctx: DecisionContext, access: Access, decision: Decision, body: bodies.Execution) -> None:
    if not _is_claimed_with(decision, body.claim_id):
        raise Conflict(f"Decision {decision.external_id!r} was not claimed with this claim_id.", attr="claim_id")
    lifecycle.report(ctx, decision, body.outcome, body.given)


def _digest(claim_id: str) -> str:
    return hashlib.sha256(claim_id.encode()).hexdigest()


def _is_claimed_with(decision: Decision, claim_id: str) -> bool:
    return hmac.compare_digest(decision.claim_digest, _digest(claim_id))
