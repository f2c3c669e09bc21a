"""The cost that a report or a reservation is given."""

from datetime import datetime

from apps.core.money import LARGEST_COST
from apps.prices.rules import Cost, Estimated
from apps.runs import rules
from apps.runs.engine.book import Book
from apps.runs.formats import Count
from apps.runs.models import OUTSIZE_COST

_ROOM_FOR_OUTSIZE_COSTS = 4 * LARGEST_COST


def of_report(book: Book, model_name: str, count: Count, at: datetime, *, one_call: bool) -> Cost:
    quote = book.configuration.prices.quote(model_name, at)
    if count.input_tokens is None:
        return _within_bounds(book, quote.of_total(count.tokens))
    parts = (part or 0 for part in count[1:])
    return _within_bounds(book, quote.of_parts(*parts, one_call=one_call))


def of_reservation(book: Book, model_name: str, tokens: int) -> Cost:
    """The most that the call can cost, also if the price rises before it is reported."""
    if not tokens:
        return Cost(0)
    prices = book.configuration.prices
    now, later = prices.quote(model_name, book.now), prices.quote(model_name, book.now + rules.RESERVATION_LIFE)
    cost = now.of_total(tokens, one_call=True)
    if later != now:
        cost = max(cost, later.of_total(tokens, one_call=True), key=lambda each: each.amount)
    return _within_bounds(book, cost)


def _within_bounds(book: Book, cost: Cost) -> Cost:
    """Ten of the largest reports would overflow a sum. No usage is dropped for that, but its cost is cut."""
    if cost.amount <= OUTSIZE_COST or book.store.outsize_costs() + cost.amount <= _ROOM_FOR_OUTSIZE_COSTS:
        return cost
    return Cost(OUTSIZE_COST, Estimated.CAPPED)
