"""The cost that a report or a reservation is given."""

from collections.abc import Sequence
from datetime import datetime

from runcap_metering.reservations import CallRates
from runcap_metering.usage import Count, Part, Terms

from apps.core.money import LARGEST_COST
from apps.prices.quotes import Quote, dearest_of
from apps.prices.rules import Cost, Estimated
from apps.runs import bodies, rules
from apps.runs.enforcement.context import RunContext
from apps.runs.models import OUTSIZE_COST

_ROOM_FOR_OUTSIZE_COSTS = 4 * LARGEST_COST


def of_report(ctx: RunContext, model_name: str, parts: Sequence[Part], terms: Terms, at: datetime) -> Cost:
    cost = Cost(0)
    for part in parts:
        quote = ctx.configuration.prices.quote(model_name, at, terms, for_tokens=bool(part.tokens.tokens))
        cost = cost.plus(quote.of_part(part))
    return within_bounds(ctx, cost)


def of_total(ctx: RunContext, model_name: str, tokens: int, terms: Terms) -> Cost:
    """The most that a call of this many tokens can cost."""
    if not tokens:
        return Cost(0)
    costs = (quote.of_total(Count(tokens), one_call=True) for quote in _possible_quotes(ctx, model_name, terms))
    return within_bounds(ctx, max(costs, key=lambda cost: cost.amount))


def of_call(ctx: RunContext, body: bodies.CallRequest, terms: Terms) -> tuple[CallRates, Estimated]:
    """The dearest rates that a call can meet, and how its cost is marked if it is never reported."""
    quotes = _possible_quotes(ctx, body.model, dearest_terms(body, terms))
    rates = dearest_of(*(quote.of_call(body.input_tokens or 0, body.tool_calls, body.features) for quote in quotes))
    return rates, Estimated.NO_PRICE if quotes[0].source == "fallback" else Estimated.UNREPORTED


def dearest_terms(body: bodies.CallRequest, terms: Terms) -> Terms:
    """Where the request says "auto", which leaves them to the account's own defaults."""
    return terms.over(
        Terms(
            service_tier="priority" if body.service_tier == "auto" else None,
            inference_geo="us" if body.inference_geo == "auto" else None,
        )
    )


def _possible_quotes(ctx: RunContext, model_name: str, terms: Terms) -> list[Quote]:
    """The price may rise before the call is reported, and a provider may serve it in the standard tier instead."""
    quote, later = ctx.configuration.prices.quote, ctx.now + rules.RESERVATION_LIFE
    possible_terms = [terms, terms._replace(service_tier=None)] if terms.service_tier else [terms]
    return list(dict.fromkeys(quote(model_name, at, each) for at in (ctx.now, later) for each in possible_terms))


def within_bounds(ctx: RunContext, cost: Cost) -> Cost:
    """Ten of the largest reports would overflow a sum. No usage is dropped for that, but its cost is cut."""
    if cost.amount <= OUTSIZE_COST or ctx.store.outsize_costs() + cost.amount <= _ROOM_FOR_OUTSIZE_COSTS:
        return cost
    return Cost(OUTSIZE_COST, Estimated.CAPPED)
