"""Writes ledger entries and reservations, each together with the totals that it changes."""

from typing import Any

from runcap_metering.usage import Count

from apps.limits.rules import Spend
from apps.prices.rules import Cost
from apps.runs import rules
from apps.runs.enforcement import crossings
from apps.runs.enforcement.book import Book
from apps.runs.enforcement.counting import count_executions, count_reserved, count_spend
from apps.runs.enforcement.store import CALLS, LEDGER
from apps.runs.models import Call, LedgerEntry, Run

Entry = LedgerEntry.Kind


def resolve_model(book: Book, name: str) -> int | None:
    model = book.configuration.resolver.resolve(name)
    if model is None:
        book.store.add_unmatched_name(name)
        return None
    return model.id


def record_execution(book: Book, run: Run) -> None:
    entry = _append(book, run, Entry.EXECUTION)
    run.start_position = entry.id
    count_executions(book.meter, book.route(run), 1, at=book.now, position=entry.id)


def reserve(
    book: Book, run: Run, call_id: str, model_name: str, estimate: int | None, cost: Cost, **asked: Any
) -> None:
    call = CALLS.new(
        id=book.lock.next_id(),
        workspace_id=run.workspace_id,
        run_id=run.id,
        external_id=call_id,
        model_name=model_name,
        llm_model_id=resolve_model(book, model_name),
        estimate=estimate,
        cost=cost.amount,
        cost_estimated=cost.estimated,
        created_at=book.now,
        due_at=book.now + rules.RESERVATION_LIFE if estimate else None,
        **asked,
    )
    book.store.save_call(call)
    _change_reserved(book, run, call, Spend(estimate or 0, cost.amount))


def clear_for_report(book: Book, run: Run, report_id: str) -> LedgerEntry | None:
    """Ends the reservation with this id, or takes back the estimate that was counted for it, which it returns."""
    call, earlier = book.store.report(run, report_id)
    estimate = next((entry for entry in earlier if entry.kind == Entry.ESTIMATE), None)
    if call:
        _close(book, run, call)
    if estimate and not any(entry.kind == Entry.CORRECTION for entry in earlier):
        reverse(book, run, estimate, Entry.CORRECTION)
    return estimate


def record_usage(
    book: Book,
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
        book,
        run,
        Entry.ESTIMATE if estimated else Entry.REPORT,
        in_place_of,
        report_id=report_id,
        model_name=model_name,
        llm_model_id=resolve_model(book, model_name),
        step=step,
        cost=cost.amount,
        cost_estimated=cost.estimated,
        details=details or None,
        **count._asdict(),
    )


def count_at_estimate(book: Book, run: Run, call: Call) -> None:
    _close(book, run, call)
    _spend(
        book,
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


def reverse(book: Book, run: Run, entry: LedgerEntry, kind: LedgerEntry.Kind) -> None:
    names = {
        name: getattr(entry, name) for name in ("report_id", "model_name", "llm_model_id", "step", "cost_estimated")
    }
    amounts = {name: -amount for name in LedgerEntry.AMOUNTS if (amount := getattr(entry, name)) is not None}
    _spend(book, run, kind, entry, **names, **amounts)


def _append(book: Book, run: Run, kind: str, in_place_of: LedgerEntry | None = None, **fields: Any) -> LedgerEntry:
    entry_id = book.lock.next_id()
    entry = LEDGER.new(
        id=entry_id,
        workspace_id=run.workspace_id,
        project_id=run.project_id,
        workflow_id=run.workflow_id,
        run_id=run.id,
        kind=kind,
        recorded_at=book.now,
        counted_at=in_place_of.counted_at if in_place_of else book.now,
        position=in_place_of.position if in_place_of else entry_id,
        **fields,
    )
    book.store.add_entry(entry)
    return entry


def _spend(book: Book, run: Run, kind: str, in_place_of: LedgerEntry | None, **fields: Any) -> LedgerEntry:
    entry = _append(book, run, kind, in_place_of, **fields)
    run.tokens += entry.tokens
    run.cost += entry.cost
    book.store.save_run(run)
    spend = Spend(entry.tokens, entry.cost)
    count_spend(book.meter, book.route(run), entry.llm_model_id, spend, at=entry.counted_at, position=entry.position)
    crossings.note(book, run, entry)
    return entry


def _close(book: Book, run: Run, call: Call) -> None:
    if call.due_at:
        call.due_at = None
        book.store.save_call(call)
        _change_reserved(book, run, call, Spend(-(call.estimate or 0), -call.cost))


def _change_reserved(book: Book, run: Run, call: Call, change: Spend) -> None:
    run.reserved += change.tokens
    run.reserved_cost += change.cost
    book.store.save_run(run)
    count_reserved(book.meter, book.route(run), call.llm_model_id, change)
