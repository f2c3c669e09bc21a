"""A decision's changes of state, and what each does to the capacity that it holds."""

from datetime import datetime, timedelta

import msgspec

from apps.core.errors import Conflict, Invalid
from apps.events.models import EventType
from apps.policies.attributes import Attributes, CannotEvaluate
from apps.policies.enforcement.context import DecisionContext
from apps.policies.models import Decision, Outcome, Result, State
from apps.policies.reports import MOST_EARLIER_OUTCOMES, EarlierOutcome, Excess, excesses
from apps.policies.rules import Share

TIME_TO_ANSWER = timedelta(hours=24)
SECONDS_TO_CLAIM = 300

# Nothing but a report, or a person, moves a decision on from these.
AWAITING_OUTCOME = (State.PENDING, State.EXECUTING, State.UNCERTAIN)

# What to say, and what to add if the decision held any capacity.
_MESSAGES: dict[str, tuple[str, str]] = {
    State.EXECUTING: ("Claimed, and being carried out", ""),
    State.UNCERTAIN: ("The claimer does not know whether it was carried out", ", so its capacity is still held"),
    State.RELEASED: ("Not carried out", ", so its capacity was released"),
}


def first_state(result: str, *, managed: bool) -> State:
    if result == Result.ALLOW:
        return State.AUTHORIZED if managed else State.PENDING
    return State.BLOCKED if result == Result.BLOCK else State.AWAITING_APPROVAL


def move(
    ctx: DecisionContext, decision: Decision, state: State, message: str = "", shares: list[Share] | None = None
) -> None:
    shares = decision.shares if shares is None else shares
    if not message:
        opening, of_capacity = _MESSAGES[state]
        message = f"{opening}{of_capacity * any(share.held and ctx.counts(share) for share in shares)}."
    if state in (State.REJECTED, State.EXPIRED, State.RELEASED):
        for share in shares:
            ctx.release(share)
    decision.state = state
    decision.message = message
    decision.unresolved = state in AWAITING_OUTCOME and any(share.held and share.amount for share in shares)
    allowed = time_allowed(decision)
    decision.due_at = ctx.now + allowed if allowed else None
    ctx.save(decision, shares)


def time_allowed(decision: Decision) -> timedelta | None:
    """How long it may stay in its present state, if not for good."""
    if decision.state == State.AUTHORIZED:
        return timedelta(seconds=decision.expires_in_seconds or SECONDS_TO_CLAIM)
    return TIME_TO_ANSWER if decision.state == State.AWAITING_APPROVAL else None


def _expiry_message(decision: Decision) -> str:
    if decision.state == State.AWAITING_APPROVAL:
        return "Expired: nobody answered the request for approval within 24 hours."
    return "Expired: nobody claimed it in time."


def as_it_stands(decision: Decision, now: datetime) -> Decision:
    """For a reader: a decision is expired from the very instant, whether or not that has been written yet."""
    if decision.due_at and decision.due_at <= now:
        decision.message, decision.state, decision.due_at = _expiry_message(decision), State.EXPIRED, None
    return decision


def expire(ctx: DecisionContext, overdue: list[Decision]) -> None:
    ctx.load_counters(share for decision in overdue for share in decision.shares)
    for decision in overdue:
        unanswered = decision.state == State.AWAITING_APPROVAL
        move(ctx, decision, State.EXPIRED, _expiry_message(decision))
        if unanswered:
            ctx.announce(EventType.DECISION_ANSWERED, decision)


def report(ctx: DecisionContext, decision: Decision, outcome: str, actual: Attributes) -> None:
    if decision.state == State.SETTLED:
        if outcome == Outcome.FAILURE:
            raise Conflict(f"Decision {decision.external_id!r} is already recorded as a success.", attr="outcome")
        return
    if outcome == Outcome.SUCCESS:
        _settle(ctx, decision, actual)
    elif decision.state == State.RELEASED:
        return
    elif outcome == Outcome.FAILURE and decision.state in (*AWAITING_OUTCOME, State.AWAITING_APPROVAL):
        move(ctx, decision, State.RELEASED)
    elif decision.state == State.EXECUTING:
        move(ctx, decision, State.UNCERTAIN)
    if decision.reported_at and decision.outcome != outcome:
        earlier = [*decision.earlier_outcomes, EarlierOutcome(decision.outcome, decision.reported_at)]
        decision.earlier_outcomes_json = msgspec.json.encode(earlier[-MOST_EARLIER_OUTCOMES:]).decode()
    decision.outcome, decision.reported_at = outcome, ctx.now
    ctx.save(decision)


def _settle(ctx: DecisionContext, decision: Decision, actual: Attributes) -> None:
    shares = decision.shares
    amounts = [_actual_amount(ctx, share, actual) for share in shares]  # may refuse, so before any change
    for share, amount in zip(shares, amounts, strict=True):
        ctx.release(share)
        share.amount = amount
        ctx.settle(share, decision)
    decision.unauthorized = decision.result != Result.ALLOW and not decision.approved
    message = "Carried out without permission" if decision.unauthorized else "Carried out"
    if not decision.unauthorized and (found := _excesses(ctx, decision, actual)):
        decision.excesses_json = msgspec.json.encode(found).decode()
        message += f" for more than was {'approved' if decision.approved else 'allowed'}"
    counted = ", and counted" if any(map(ctx.counts, shares)) else ""
    move(ctx, decision, State.SETTLED, f"{message}{counted}.", shares)


def _excesses(ctx: DecisionContext, decision: Decision, actual: Attributes) -> list[Excess]:
    if actual.text == b"{}":
        return []
    enforced = {slug for slug, verdict in decision.verdicts.items() if verdict.mode == "enforce"}
    paths = {path for policy in ctx.published.policies if policy.slug in enforced for path in policy.amount_paths}
    reported = sorted(path for path in paths if actual.number_at(path) is not None)
    if not reported and not decision.approved:
        return []
    # A person approves the request as a whole, whatever the policies read of it.
    return excesses(reported, Attributes(ctx.attributes_of(decision)), actual, everywhere=bool(decision.approved))


def _actual_amount(ctx: DecisionContext, share: Share, actual: Attributes) -> int:
    counter = ctx.published.counters.get(share.counter_id)
    if counter is None or counter.field is None or actual.text_at(counter.field) is None:
        return share.amount
    try:
        return actual.amount(counter.field)
    except CannotEvaluate as error:
        if counter.mode == "monitor":  # it must change no answer, so it counts what was asked for
            return share.amount
        raise Invalid(f"{error}.", attr=f"attributes.{counter.definition.field}") from None
