"""One model's rates at one moment and on one call's terms, and what usage costs at them."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from runcap_metering.reservations import CallRates
from runcap_metering.usage import NO_DETAILS, Count, Part

from apps.prices.catalogue import ListPrice
from apps.prices.rules import Cost, Estimated, Feature, Tiers, UnitRates, rates_for


class Extras(NamedTuple):
    """What the list charges for a call beyond its plain tokens. An own price has no rates for these."""

    as_called: ListPrice
    plain: UnitRates  # for a short call on standard terms

    def of_parts(self, part: Part, length: int) -> int:
        as_called = rates_for(self.as_called.tiers, length).of_parts(part.tokens, part.details)
        return max(as_called - self.plain.of_parts(part.tokens, NO_DETAILS), 0)

    def of_call(self, input_tokens: int, tool_calls: int, features: Collection[Feature] | None) -> CallRates:
        as_called = rates_for(self.as_called.tiers, input_tokens).of_call(input_tokens, tool_calls, features)
        plain = self.plain.basic
        return CallRates(max(as_called.fixed - plain.input * input_tokens, 0), max(as_called.output - plain.output, 0))


class Quote(NamedTuple):
    source: Literal["own", "list", "fallback"]
    tiers: Tiers
    estimated: Estimated | None = None  # why no cost at these rates is exact
    extras: Extras | None = None

    def of_part(self, part: Part) -> Cost:
        count, details = part.tokens, part.details
        if not (count.tokens or details):
            return Cost(0)
        if count.input_tokens is None:
            return self.of_total(count)
        length = count.input_tokens if part.one_call else 0
        rates = rates_for(self.tiers, length)
        cost = Cost(rates.of_parts(count, details), self.estimated)
        if self.extras and (extra := self.extras.of_parts(part, length)):
            return Cost(cost.amount + extra, Estimated.LIST_EXTRAS)
        if cost.estimated:
            return cost
        if details and (rates_for(self.extras.as_called.tiers, length) if self.extras else rates).lacks_a_rate(details):
            return Cost(cost.amount, Estimated.UNLISTED_RATE)
        if not part.one_call and rates_for(self.tiers, count.input_tokens) is not rates:
            return Cost(cost.amount, Estimated.SUMMED)
        return cost

    def of_total(self, count: Count, *, one_call: bool = False) -> Cost:
        amount = rates_for(self.tiers, count.tokens if one_call else 0).of_total(count.tokens)
        return Cost(amount, Estimated.NO_PRICE if self.source == "fallback" else Estimated.TOTAL_ONLY)

    def of_call(self, input_tokens: int, tool_calls: int, features: Collection[Feature] | None) -> CallRates:
        """The input is only a bound, so the call may fall in any tier up to the bound's."""
        reachable = [rates for threshold, rates in self.tiers if not threshold or threshold < input_tokens]
        dearest = dearest_of(*(rates.of_call(input_tokens, tool_calls, features) for rates in reachable))
        if self.extras is None:
            return dearest
        extra = self.extras.of_call(input_tokens, tool_calls, features)
        return CallRates(dearest.fixed + extra.fixed, dearest.output + extra.output)


def dearest_of(*rates: CallRates) -> CallRates:
    return CallRates(*map(max, zip(*rates, strict=True)))
