"""A model's prices as the server gives them to a client, in a form that needs no price list: sums of products."""

import math
from collections.abc import Iterable, Mapping
from typing import TypedDict

from runcap_metering.reservations import CallRates, rounded_up
from runcap_metering.usage import Part


class Tier(TypedDict):
    """The rates of a call with more than `above` input tokens, in nano-dollars for a million.

    A unit's rate is what it adds to the wider units that hold it, so that of cache reads is negative. `tokens` is for
    a total that has no parts. `dearest_input`, `dearest_output` and `tool_calls` are for reservations.
    """

    above: int
    rates: dict[str, int]


# From the lowest tier up. Where a model has several tables, the dearest result holds.
Table = list[Tier]


def cost_of(part: Part, tables: Iterable[Table]) -> int:
    count = part.tokens
    if not (count.tokens or part.details):
        return 0
    if count.input_tokens is None:
        return cost_of_total(count.tokens, 0, tables)
    amounts = {**count._asdict(), **part.details, "tokens": 0}
    return _dearest(amounts, count.input_tokens if part.one_call else 0, tables)


def cost_of_total(tokens: int, length: int, tables: Iterable[Table]) -> int:
    return _dearest({"tokens": tokens}, length, tables) if tokens else 0


def rates_of_call(input_tokens: int, tool_calls: int, tables: Iterable[Table]) -> CallRates:
    """The input is only a bound, so the call may fall in any tier up to the bound's."""
    reachable = [rates for table in tables for rates in _rates_up_to(input_tokens, table)]
    amounts = {"dearest_input": input_tokens, "tool_calls": tool_calls}
    return CallRates(
        max((_sum(amounts, rates) for rates in reachable), default=0),
        max((rates.get("dearest_output", 0) for rates in reachable), default=0),
    )


def _rates_up_to(length: int, table: Table) -> list[dict[str, int]]:
    return [tier["rates"] for tier in table if not tier["above"] or tier["above"] < length]


def _dearest(amounts: Mapping[str, float], length: int, tables: Iterable[Table]) -> int:
    return max((rounded_up(_sum(amounts, _rates_up_to(length, table)[-1])) for table in tables), default=0)


def _sum(amounts: Mapping[str, float], rates: Mapping[str, int]) -> int:
    products = sum(amount * rates.get(name, 0) for name, amount in amounts.items() if amount)
    return max(math.ceil(products), 0) + rates.get("requests", 0)
