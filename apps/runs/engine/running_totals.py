"""A running total counts by what it has grown, so one that is repeated or overtaken adds nothing."""

import hashlib
from collections.abc import Mapping, Sequence

from runcap_metering.usage import Count, Part, total_of

from apps.runs.engine.book import Book
from apps.runs.models import LedgerEntry, Run

_PREFIX = "total."


def is_one_of(entry: LedgerEntry) -> bool:
    return (entry.report_id or "").startswith(_PREFIX)


def growth(
    book: Book, run: Run, session: str, totals: Mapping[str, Sequence[Part]]
) -> list[tuple[str, str, list[Part]]]:
    """For each model whose total has grown: the id of the entry to make, the model, and the growth.

    The entries' ids begin with a name for the session and model, which is how what was counted is found.
    """
    grown = []
    for model, parts in totals.items():
        total = total_of(parts)
        series = _PREFIX + hashlib.sha256(f"{session}\n{model.lower()}".encode()).hexdigest()[:24]
        entry_id = f"{series}.{total.tokens:013}"
        counted = Count(*book.store.sum_between(run, f"{series}.{'0' * 13}", f"{series}.{'9' * 13}"))
        # The same id can be there with less counted if it was voided.
        if total.tokens > counted.tokens and not book.store.report(run, entry_id)[1]:
            grown.append((entry_id, model, [Part(_less(total, counted), one_call=False)]))
    return grown


def _less(total: Count, counted: Count) -> Count:
    """With its parts, if they have all grown and still add up."""
    growth = Count(*((now or 0) - (before or 0) for now, before in zip(total, counted, strict=True)))
    parts = [part or 0 for part in growth[1:]]
    return growth if min(parts) >= 0 and Count.of(*parts) == growth else Count(growth.tokens)
