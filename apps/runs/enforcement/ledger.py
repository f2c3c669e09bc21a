"""Writes ledger entries and reservations, each together with the totals that it changes."""

from typing import Any

from runcap_metering.usage import Count

from apps.limits.rules import Spend
from apps.prices.rules import Cost
from apps.runs import rules
from apps.runs.enforcement import crossings
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.counting import count_executions, count_reserved, count_spend
from apps.runs.enforcement.store import CALLS, LEDGER
from apps.runs.models import Call, LedgerEntry, Run

Entry = LedgerEntry.Kind


def resolve_model(ctx: RunContext, name: str) -> int | None:
    model = ctx.configuration.resolver.resolve(name)
    if model is None:
        ctx.store.add_unmatched_name(name)
        return None
    return model.id


def record_execution(ctx: RunContext, run: Run) -> None:
    entry = _append(ctx, run, Entry.EXECUTION)
    run.start_position = entry.id
    count_executions(ctx.meter, ctx.workflow_of(run), 1, at=ctx.now, position=entry.id)


def reserve(
    ctx: RunContext, run: Run, call_id: str, model_name: str, estimate: int | None, cost: Cost, **asked: Any
) -> None:
    call = CALLS.new(
        id=ctx.lock.next_id(),
        workspace_id=run.workspace_id,
        run_id=run.id,
        external_id=call_id,
        model_name=model_name,
        llm_model_id=resolve_model(ctx, model_name),
        estimate=estimate,
        cost=cost.amount,
        cost_estimated=cost.estimated,
        created_at=ctx.now,
        due_at=ctx.now + rules.RESERVATION_LIFE if estimate else None,
        **asked,
    )
    ctx.store.save_call(call)
    run.open_reservations += bool(call.due_at)
    _change_reserved(ctx, run, call, Spend(estimate or 0, cost.amount))


def clear_for_report(ctx: RunContext, run: Run, report_id: str) -> LedgerEntry | None:
    """Ends the reservation with this id, or takes back the estimate that was counted for it, which it returns."""
    call, earlier = ctx.store.report(run, report_id)
    estimate = next((entry for entry in earlier if entry.kind == Entry.ESTIMATE), None)
    if call:
        _close(ctx, run, call)
    if estimate and not any(entry.kind == Entry.CORRECTION for entry in earlier):
        reverse(ctx, run, estimate, Entry.CORRECTION)
    return estimate


def record_usage(
    ctx: RunContext,
    run: Run,
    report_id: str,
    model_name: str,
    count: Count,
    cost: Cost,
    *,
    step: str,
    details: dict[str, Any] | None = None,
    estimated: bool = False,
    in_place_of: LedgerEntry | None = None,
) -> LedgerEntry:
    """In place of an estimate it counts in that one's window, where room was kept for it."""
    return _spend(
        ctx,
        run,
        Entry.ESTIMATE if estimated else Entry.REPORT,
        in_place_of,
        report_id=report_id,
        model_name=model_name,
        llm_model_id=resolve_model(ctx, model_name),
        step=step,
        cost=cost.amount,
        cost_estimated=cost.estimated,
        details=details or None,
        **count._asdict(),
    )


def count_at_estimate(ctx: RunContext, run: Run, call: Call) -> None:
    _close(ctx, run, call)
    _spend(
        ctx,
        run,
        Entry.ESTIMATE,
        None,
        report_id=call.external_id,
        model_name=call.model_name,
        llm_model_id=call.llm_model_id,
        tokens=call.estimate,
        cost=call.cost,
        cost_estimated=call.cost_estimated,
    )


def reverse(ctx: RunContext, run: Run, entry: LedgerEntry, kind: LedgerEntry.Kind) -> None:
    names = {
        name: getattr(entry, name) for name in ("report_id", "model_name", "llm_model_id", "step", "cost_estimated")
    }
    amounts = {name: -amount for name in LedgerEntry.AMOUNTS if (amount := getattr(entry, name)) is not None}
    _spend(ctx, run, kind, entry, **names, **amounts)


def _append(ctx: RunContext, run: Run, kind: str, in_place_of: LedgerEntry | None = None, **fields: Any) -> LedgerEntry:
    entry_id = ctx.lock.next_id()
    entry = LEDGER.new(
        id=entry_id,
        workspace_id=run.workspace_id,
        project_id=run.project_id,
        workflow_id=run.workflow_id,
        run_id=run.id,
        kind=kind,
        recorded_at=ctx.now,
        counted_at=in_place_of.counted_at if in_place_of else ctx.now,
        position=in_place_of.position if in_place_of else entry_id,
        **fields,
    )
    ctx.store.add_entry(entry)
    return entry


def _spend(ctx: RunContext, run: Run, kind: str, in_place_of: LedgerEntry | None, **fields: Any) -> LedgerEntry:
    entry = _append(ctx, run, kind, in_place_of, **fields)
    run.tokens += entry.tokens
    run.cost += entry.cost
    ctx.store.save_run(run)
    spend = Spend(entry.tokens, entry.cost)
    count_spend(
        ctx.meter, ctx.workflow_of(run), entry.llm_model_id, spend, at=entry.counted_at, position=entry.position
    )
    crossings.note(ctx, run, entry)
    return entry


def _close(ctx: RunContext, run: Run, call: Call) -> None:
    if call.due_at:
        call.due_at = None
        run.open_reservations -= 1
        ctx.store.save_call(call)
        _change_reserved(ctx, run, call, Spend(-(call.estimate or 0), -call.cost))


def _change_reserved(ctx: RunContext, run: Run, call: Call, change: Spend) -> None:
    run.reserved += change.tokens
    run.reserved_cost += change.cost
    ctx.store.save_run(run)
    count_reserved(ctx.meter, ctx.workflow_of(run), call.llm_model_id, change)
