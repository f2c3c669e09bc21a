"""What tokens cost. Plain values in and out."""

from typing import NamedTuple

from django.db import models

from apps.core.money import DOLLAR

PER = 10**6  # a rate is in nano-dollars for this many tokens
# At this rate the largest report costs `LARGEST_COST`.
HIGHEST_RATE = 1000 * DOLLAR
DEFAULT_FALLBACK_RATE = 100 * DOLLAR


class Estimated(models.TextChoices):
    """Why a cost is not exact."""

    TOTAL_ONLY = "total_only", "Only a total was known, so it was priced as output"
    NO_PRICE = "no_price", "The model had no price, so the fallback rate was used"
    CAPPED = "capped", "Too large to count in full"


class Cost(NamedTuple):
    amount: int
    estimated: Estimated | None = None


class Rates(NamedTuple):
    input: int
    output: int
    cache_read: int
    cache_write: int

    @classmethod
    def of(cls, input: int, output: int | None, cache_read: int | None, cache_write: int | None) -> "Rates":
        """What has no rate of its own costs the same as input."""
        return cls(input, *(input if rate is None else rate for rate in (output, cache_read, cache_write)))

    def of_parts(self, input: int, output: int, read: int, written: int) -> int:
        """The cache figures are parts of the input."""
        fresh = input - read - written
        return _rounded_up(
            fresh * self.input + output * self.output + read * self.cache_read + written * self.cache_write
        )

    def of_total(self, tokens: int) -> int:
        """At the output rate or, for the few models such as embeddings where another is higher, at that."""
        return _rounded_up(tokens * max(self))


# Rates from the lowest tier up, each with the number of input tokens that a call must exceed to pay them.
Tiers = tuple[tuple[int, Rates], ...]


def rates_for(tiers: Tiers, input_tokens: int) -> Rates:
    for threshold, rates in tiers[:0:-1]:
        if input_tokens > threshold:
            return rates
    return tiers[0][1]


def _rounded_up(millionths: int) -> int:
    return -(-millionths // PER)
