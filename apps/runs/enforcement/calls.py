"""Decides whether a run may make an LLM call, and how much is reserved for it."""

from typing import Any

from runcap_metering.usage import Terms

from apps.engine.commands import require_same
from apps.limits.matrix import Mode
from apps.limits.rules import Cap, Spend, Standing
from apps.prices.rules import Cost
from apps.runs import bodies, messages, rules
from apps.runs.enforcement import ledger, lifecycle, pricing
from apps.runs.enforcement.book import Book
from apps.runs.models import Call, Run, RunStatus
from apps.runs.rules import Outcome, Verdict

# The key, in a ledger entry's details, of the lowered output limit at which its answer ended.
CUT_SHORT = "cut_short_at"


def _caps(book: Book, run: Run, model_name: str | None) -> list[Cap]:
    if run.supervisor:
        return []
    model = book.configuration.resolver.resolve(model_name) if model_name else None
    return [*book.route(run).spending_caps, *book.configuration.model_caps(model.id if model else None)]


def is_capped(book: Book, run: Run, model_name: str | None = None) -> bool:
    return any(cap.mode == Mode.ENFORCE for cap in _caps(book, run, model_name))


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


def decide(book: Book, run: Run, call_id: str, body: bodies.CallRequest, terms: Terms) -> dict[str, Any] | None:
    """Reserves, stops the run, or returns why the call must wait."""
    lifecycle.renew_lease(book, run)
    standings = book.standings(run, _caps(book, run, body.model))
    if body.input_tokens is None:
        tokens, cost = body.estimated_tokens, pricing.of_total(book, body.model, body.estimated_tokens or 0, terms)
        verdict = rules.on_call(standings, Spend(tokens or 0, cost.amount))
    else:
        tokens, cost, verdict = _within_room(book, standings, body, terms)
        is_ample = tokens - body.input_tokens >= min(body.output_tokens or 0, rules.AMPLE_OUTPUT)
        if body.loose and (verdict.outcome in (Outcome.WAIT, Outcome.REFUSE) or not is_ample):
            return {"message": messages.CALL_TOO_LOOSE}
    spend = Spend(tokens or 0, cost.amount)

    if verdict.outcome == Outcome.WAIT:
        message = messages.call_delayed(verdict.behind, spend, book.zone)
        return {"message": message, "limits": [messages.snapshot(standing) for standing in verdict.behind]}
    if verdict.outcome == Outcome.UNKNOWN:
        if book.configuration.refuses_unchecked:
            return {"message": messages.CALL_NOT_CHECKED}
        run.unchecked = True
    if verdict.outcome == Outcome.REFUSE:
        lifecycle.stop_for_limits(book, run, verdict, messages.call_refused(verdict.behind, spend, book.zone))
    else:
        ledger.reserve(
            *(book, run, call_id, body.model, tokens, cost),
            input_tokens=body.input_tokens,
            output_tokens=body.output_tokens,
            min_output_tokens=body.least_output,
            server_tools=bool(body.tool_calls),
            terms=terms.as_json() or None,
        )
    lifecycle.note_monitored(book, run, verdict)
    return None


def _within_room(
    book: Book, standings: list[Standing], body: bodies.CallRequest, terms: Terms
) -> tuple[int, Cost, Verdict]:
    rates, estimated = pricing.of_call(book, body, terms)
    ask = rules.Ask(body.input_tokens or 0, body.output_tokens or 0, body.least_output or 0, rates)
    spend = ask.spend(rules.output_to_reserve(standings, ask))
    verdict = rules.on_call(standings, spend)
    if verdict.monitored:  # enforced, such a limit would only have lowered the output, unless the least did not fit
        verdict = verdict._replace(monitored=rules.on_call(standings, ask.spend(ask.least)).monitored)
    return spend.tokens, pricing.within_bounds(book, Cost(spend.cost, estimated)), verdict


def follow_cut_answer(book: Book, run: Run, call_id: str) -> None:
    """Says why the answer ended, and stops the run if no other could be any longer than the least worth having."""
    call, _ = book.store.report(run, call_id)
    if call is None or run.status != RunStatus.RUNNING:
        return
    run.message = messages.cut_short(call.reserved_output or 0, call.output_tokens or 0)
    body = bodies.CallRequest(model=call.model_name, input_tokens=0, output_tokens=call.min_output_tokens)
    standings = book.standings(run, _caps(book, run, call.model_name))
    tokens, cost, verdict = _within_room(book, standings, body, Terms(**call.terms or {}))
    if verdict.outcome == Outcome.REFUSE:
        refusal = messages.call_refused(verdict.behind, Spend(tokens, cost.amount), book.zone)
        lifecycle.stop_for_limits(book, run, verdict, f"{refusal} {run.message}")
