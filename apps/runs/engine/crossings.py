"""Notes the limits that a ledger entry has taken to their maximum."""

from apps.limits.rules import Spend
from apps.runs.engine.book import Book
from apps.runs.models import LedgerEntry, Run


def note(book: Book, run: Run, entry: LedgerEntry) -> None:
    """Called once the entry has been added to the totals."""
    spend = Spend(entry.tokens, entry.cost)
    if max(spend) <= 0:
        return
    for standing in book.standings(run, book.route(run).spending_caps):
        cap, used = standing.cap, standing.used
        if used is not None and used >= cap.maximum > used - spend.of(cap.kind) and cap.has_window:
            book.filled_caps.append(cap)
