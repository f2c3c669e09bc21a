"""Counts each usage report once."""

import hashlib
from collections.abc import Mapping

from apps.core.errors import Invalid
from apps.core.validation import LARGEST_AMOUNT
from apps.engine.commands import require_same
from apps.runs import bodies
from apps.runs.engine import ledger
from apps.runs.engine.book import Book
from apps.runs.formats import Count
from apps.runs.models import LedgerEntry, Run


def record(book: Book, run: Run, report_id: str, body: bodies.Report, prefix: str = "") -> list[LedgerEntry]:
    """Returns the entries that are new. `prefix` is where the report lies in the request."""
    counts, step = body.counts(prefix), body.step or ""
    if (session := body.running_total_of(prefix)) is not None:
        return _record_growth(book, run, report_id, session, counts, step, prefix)

    ((model, count),) = counts.items()
    _, entries = book.store.report(run, report_id)
    if body.estimated and entries:  # whatever is there is as good
        return []
    for entry in entries:
        if entry.kind == LedgerEntry.Kind.REPORT:
            compared = {name: (getattr(entry, name), amount) for name, amount in count._asdict().items()}
            require_same("Report", report_id, model=(entry.model_name, model), step=(entry.step, step), **compared)
            return []
    _require_room(run, count.tokens, prefix)
    return [ledger.record_report(book, run, report_id, model, count, step=step, estimated=body.estimated)]


def _record_growth(
    book: Book, run: Run, report_id: str, session: str, totals: Mapping[str, Count], step: str, prefix: str
) -> list[LedgerEntry]:
    """A running total counts by what it has grown, so one that is repeated or overtaken adds nothing.

    The entries' ids begin with a name for the session and model, which is how what was counted is found.
    """
    growth = []
    for model, total in totals.items():
        series = "total." + hashlib.sha256(f"{session}\n{model.lower()}".encode()).hexdigest()[:24]
        entry_id = f"{series}.{total.tokens:013}"
        counted = Count(*book.store.sum_between(run, f"{series}.{'0' * 13}", f"{series}.{'9' * 13}"))
        # The same id can be there with less counted if it was voided.
        if total.tokens > counted.tokens and not book.store.report(run, entry_id)[1]:
            growth.append((entry_id, model, _less(total, counted)))
    _require_room(run, sum(count.tokens for *_, count in growth), prefix)

    call, earlier = book.store.report(run, report_id)
    if call and not any(entry.kind == LedgerEntry.Kind.REPORT for entry in earlier):
        growth.insert(0, (report_id, call.model_name, Count(0)))  # the growth takes the reservation's place
    return [ledger.record_report(book, run, pk, model, count, step=step, one_call=False) for pk, model, count in growth]


def _less(total: Count, counted: Count) -> Count:
    """With its parts, if they have all grown and still add up."""
    growth = Count(*((now or 0) - (before or 0) for now, before in zip(total, counted, strict=True)))
    parts = [part or 0 for part in growth[1:]]
    return growth if min(parts) >= 0 and Count.of(*parts) == growth else Count(growth.tokens)


def _require_room(run: Run, tokens: int, prefix: str) -> None:
    if run.tokens + tokens > LARGEST_AMOUNT:
        raise Invalid(f"A run holds at most {LARGEST_AMOUNT:,} tokens.", attr=f"{prefix}tokens")
