"""Decides whether a run may make an LLM call, and how much is reserved for it."""

from typing import Any

from runcap_metering.reservations import AMPLE_OUTPUT
from runcap_metering.usage import Terms

from apps.engine.commands import require_same
from apps.limits.matrix import Mode
from apps.limits.rules import Cap, Spend, Standing
from apps.prices.rules import Cost
from apps.runs import bodies, messages, rules
from apps.runs.enforcement import ledger, lifecycle, pricing
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Call, Run, RunStatus
from apps.runs.rules import LimitCheck, Outcome

# The key, in a ledger entry's details, of the lowered output limit at which its answer ended.
CUT_SHORT = "cut_short_at"


def _caps(ctx: RunContext, run: Run, model_name: str | None) -> list[Cap]:
    if run.supervisor:
        return []
    model = ctx.configuration.resolver.resolve(model_name) if model_name else None
    return [*ctx.workflow_of(run).spending_caps, *ctx.configuration.model_caps(model.id if model else None)]


def is_capped(ctx: RunContext, run: Run, model_name: str | None = None) -> bool:
    return any(cap.mode == Mode.ENFORCE for cap in _caps(ctx, run, model_name))


def require_same_call(earlier: Call, body: bodies.CallRequest) -> None:
    require_same(
        "Call",
        earlier.external_id,
        model=(earlier.model_name, body.model),
        input_tokens=(earlier.input_tokens, body.input_tokens),
        output_tokens=(earlier.output_tokens, body.output_tokens),
        min_output_tokens=(earlier.min_output_tokens, body.least_output),
        estimated_tokens=(earlier.estimate if earlier.input_tokens is None else None, body.estimated_tokens),
    )


def decide(ctx: RunContext, run: Run, call_id: str, body: bodies.CallRequest, terms: Terms) -> dict[str, Any] | None:
    """Reserves, stops the run, or returns why the call must wait."""
    lifecycle.renew_lease(ctx, run)
    standings = ctx.standings(run, _caps(ctx, run, body.model))
    if body.input_tokens is None:
        tokens, cost = body.estimated_tokens, pricing.of_total(ctx, body.model, body.estimated_tokens or 0, terms)
        check = rules.on_call(standings, Spend(tokens or 0, cost.amount))
    else:
        tokens, cost, check = _within_room(ctx, standings, body, terms)
        is_ample = tokens - body.input_tokens >= min(body.output_tokens or 0, AMPLE_OUTPUT)
        if body.loose and (check.outcome in (Outcome.WAIT, Outcome.REFUSE) or not is_ample):
            return {"message": messages.CALL_TOO_LOOSE}
    spend = Spend(tokens or 0, cost.amount)

    if check.outcome == Outcome.WAIT:
        message = messages.call_delayed(check.behind, spend, ctx.zone)
        return {"message": message, "limits": [messages.snapshot(standing) for standing in check.behind]}
    if tokens and check.outcome != Outcome.REFUSE and run.open_reservations >= rules.MOST_OPEN_RESERVATIONS:
        return {"message": messages.TOO_MANY_RESERVATIONS.format(rules.MOST_OPEN_RESERVATIONS)}
    if check.outcome == Outcome.UNKNOWN:
        if ctx.configuration.refuses_unchecked:
            return {"message": messages.CALL_NOT_CHECKED}
        run.unchecked = True
    if check.outcome == Outcome.REFUSE:
        lifecycle.stop_for_limits(ctx, run, check, messages.call_refused(check.behind, spend, ctx.zone))
    else:
        ledger.reserve(
            *(ctx, run, call_id, body.model, tokens, cost),
            input_tokens=body.input_tokens,
            output_tokens=body.output_tokens,
            min_output_tokens=body.least_output,
            server_tools=bool(body.tool_calls),
            terms=terms.as_json() or None,
        )
    lifecycle.note_monitored(ctx, run, check)
    return None


def _within_room(
    ctx: RunContext, standings: list[Standing], body: bodies.CallRequest, terms: Terms
) -> tuple[int, Cost, LimitCheck]:
    rates, estimated = pricing.of_call(ctx, body, terms)
    size = rules.CallSize(body.input_tokens or 0, body.output_tokens or 0, body.least_output or 0, rates)
    spend = size.spend(rules.output_to_reserve(standings, size))
    check = rules.on_call(standings, spend)
    if check.monitored:  # enforced, such a limit would only have lowered the output, unless the least did not fit
        check = check._replace(monitored=rules.on_call(standings, size.spend(size.least)).monitored)
    return spend.tokens, pricing.within_bounds(ctx, Cost(spend.cost, estimated)), check


def follow_cut_answer(ctx: RunContext, run: Run, call_id: str) -> None:
    """Says why the answer ended, and stops the run if no other could be any longer than the least worth having."""
    call, _ = ctx.store.report(run, call_id)
    if call is None or run.status != RunStatus.RUNNING:
        return
    run.message = messages.cut_short(call.reserved_output or 0, call.output_tokens or 0)
    body = bodies.CallRequest(model=call.model_name, input_tokens=0, output_tokens=call.min_output_tokens)
    standings = ctx.standings(run, _caps(ctx, run, call.model_name))
    tokens, cost, check = _within_room(ctx, standings, body, Terms(**call.terms or {}))
    if check.outcome == Outcome.REFUSE:
        refusal = messages.call_refused(check.behind, Spend(tokens, cost.amount), ctx.zone)
        lifecycle.stop_for_limits(ctx, run, check, f"{refusal} {run.message}")
