"""What a call costs. Plain values in and out."""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Literal, NamedTuple

from django.db import models
from runcap_metering.reservations import CallRates, rounded_up
from runcap_metering.usage import Count, Details

from apps.core.money import DOLLAR

# At this rate the largest report costs `LARGEST_COST`.
HIGHEST_RATE = 1000 * DOLLAR
DEFAULT_FALLBACK_RATE = 100 * DOLLAR

# What a request must ask for before the rates of these units can apply to it.
Feature = Literal["cache_write", "long_cache_write", "audio"]
_FEATURE_NEEDED: dict[str, Feature] = {
    "cache_write_tokens": "cache_write",
    "cache_write_5m_tokens": "cache_write",
    "cache_write_1h_tokens": "long_cache_write",
    "cache_write_12h_tokens": "long_cache_write",
    "input_audio_tokens": "audio",
    "output_audio_tokens": "audio",
}
_BASIC_UNITS = Count._fields[1:]
_TOOL_FEES = ("web_searches", "storage_searches", "code_executions")


class Estimated(models.TextChoices):
    """Why a cost is not exact."""

    TOTAL_ONLY = "total_only", "Only a total was known, so it was priced as output"
    NO_PRICE = "no_price", "The model had no price, so the fallback rate was used"
    CAPPED = "capped", "Too large to count in full"
    UNREPORTED = "unreported", "The provider's own figures never came, so the call counts as the most it can have used"
    INCOMPLETE = "incomplete", "May be short: not all of the usage was reported"
    UNLISTED_RATE = "unlisted_rate", "May be short: a host, service tier or tool that it used has no list price"
    SUMMED = "summed", "May be short: a sum of calls does not show which paid the rates for a long context"
    UNKNOWN_HISTORY = (
        "unknown_history",
        "May be too high: the session's total may include usage from before it was resumed or forked",
    )
    LIST_EXTRAS = (
        "list_extras",
        "Your own price, plus the list's extras for its tier, length, cache, media or tools",
    )


class Cost(NamedTuple):
    amount: int
    estimated: Estimated | None = None

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.amount + other.amount, self.estimated or other.estimated)


class Rates(NamedTuple):
    """The four rates that every model has, and that a workspace can set."""

    input: int
    output: int
    cache_read: int
    cache_write: int

    @classmethod
    def of(cls, input: int, output: int | None, cache_read: int | None, cache_write: int | None) -> "Rates":
        """What has no rate of its own costs the same as input."""
        return cls(input, *(input if rate is None else rate for rate in (output, cache_read, cache_write)))

    def by_unit(self) -> "UnitRates":
        return UnitRates(dict(zip(_BASIC_UNITS, self, strict=True)))


@cache
def units() -> dict[str, dict[str, str]]:
    """The dimensions of each thing that genai-prices can price, such as {"direction": "input", "modality": "audio"}."""
    from genai_prices.data_units import unit_data

    known = {name: unit["dimensions"] for name, unit in unit_data.items()}
    return known | {"cache_write_12h_tokens": known["cache_write_tokens"] | {"cache_ttl": "12h"}}


class UnitRates:
    """A rate for each unit that has one. Units overlap: one-hour cache writes are cache writes, which are input."""

    def __init__(self, rates: Mapping[str, int]) -> None:
        self.rates = rates
        # What a unit adds to the wider units that hold it, so that a cost is a plain sum of products.
        self.added: dict[str, int] = {}
        dimensions = units()
        for name in sorted(rates, key=lambda name: len(dimensions[name])):
            wider = (
                added for other, added in self.added.items() if dimensions[other].items() < dimensions[name].items()
            )
            self.added[name] = rates[name] - sum(wider)
        self._basic = [self.added.get(name, 0) for name in _BASIC_UNITS]
        self._each_request = rates.get("requests", 0)
        self.is_not_by_the_token = bool(rates) and not (self._each_request or "input_tokens" in rates)

    @property
    def basic(self) -> Rates:
        rate = self.rates.get
        return Rates.of(rate("input_tokens", 0), rate("output_tokens", 0), *map(rate, _BASIC_UNITS[2:]))

    def of_parts(self, count: Count, details: Details) -> int:
        input, output, read, written = self._basic
        _, inputs, outputs, reads, writes = count
        amount: float = (inputs or 0) * input + (outputs or 0) * output + (reads or 0) * read + (writes or 0) * written
        for name, quantity in details.items():
            amount += quantity * self.added.get(name, 0)
        return rounded_up(max(math.ceil(amount), 0) + self._each_request)

    def of_total(self, tokens: int) -> int:
        """At the output rate or, for the few models such as embeddings where another is higher, at that."""
        return rounded_up(tokens * max(self.basic) + self._each_request)

    def lacks_a_rate(self, details: Details) -> bool:
        """Other kinds of token cost the same as text unless the list says otherwise. These never do."""
        return any(
            name not in self.rates and (name == "cache_write_1h_tokens" or not name.endswith("_tokens"))
            for name in details
            if name != "input_audio_seconds"
        )

    def of_call(self, input_tokens: int, tool_calls: int, features: Collection[Feature] | None) -> CallRates:
        """At the dearest rates that a call with these features can meet. None stands for all features."""
        dimensions = units()
        dearest = {"input": 0, "output": 0}
        for name, rate in self.rates.items():
            needed = _FEATURE_NEEDED.get(name)
            if name.endswith("_tokens") and (features is None or needed is None or needed in features):
                direction = dimensions[name]["direction"]
                dearest[direction] = max(dearest[direction], rate)
        fee = max(self.rates.get(name, 0) for name in _TOOL_FEES)
        return CallRates(input_tokens * dearest["input"] + tool_calls * fee + self._each_request, dearest["output"])


# Rates from the lowest tier up, each with the number of input tokens that a call must exceed to pay them.
Tiers = tuple[tuple[int, UnitRates], ...]


def rates_for(tiers: Tiers, input_tokens: int) -> UnitRates:
    for threshold, rates in tiers[:0:-1]:
        if input_tokens > threshold:
            return rates
    return tiers[0][1]
