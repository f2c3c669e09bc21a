"""What a call used, in the same terms for every provider."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce
from types import MappingProxyType
from typing import Any, NamedTuple

Json = dict[str, Any]
# Amounts that may have a price of their own, under the names that genai-prices gives them.
Details = Mapping[str, float]

MOST_TOKENS = 10**12
# As in claude-opus-5[1m], which is how Claude Code names a model with a larger context. The model is the same.
CONTEXT_SUFFIX = re.compile(r"\[\d+[km]\]\Z", re.IGNORECASE)
NO_DETAILS: Details = MappingProxyType({})
# The figure that each detail is a part of. Fees, such as those for searches, are part of none.
_WHOLES = (
    ("input_", "input_tokens"),
    ("output_", "output_tokens"),
    ("cache_write_", "cache_write_tokens"),
    ("cache_", "cache_read_tokens"),
)


class Count(NamedTuple):
    """As the ledger keeps it: the cache figures are parts of the input, and only the total may be known."""

    tokens: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None

    @classmethod
    def of(cls, input: int, output: int, read: int = 0, written: int = 0) -> "Count":
        read = min(read, input)
        return cls(input + output, input, output, read, min(written, input - read))

    def plus(self, other: "Count") -> "Count":
        if self.input_tokens is None or other.input_tokens is None:
            return Count(self.tokens + other.tokens)
        return Count(*((ours or 0) + (theirs or 0) for ours, theirs in zip(self, other, strict=True)))


class Part(NamedTuple):
    """What is priced together. One response has several if the provider ran the model again, or ran another."""

    tokens: Count
    details: Details = NO_DETAILS
    model: str | None = None  # if it is not the model that answered
    one_call: bool = True  # a sum of calls does not show whether any was long enough for a dearer rate


class Terms(NamedTuple):
    """What decides a call's rates besides its model."""

    provider: str | None = None
    service_tier: str | None = None
    batch: bool = False
    inference_geo: str | None = None

    def over(self, other: "Terms") -> "Terms":
        """These, and the other's where these are silent."""
        return Terms(*(ours or theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[arg-type]

    def as_json(self) -> Json:
        return {name: value for name, value in zip(self._fields, self, strict=True) if value}


NO_TERMS = Terms()


class Usage(NamedTuple):
    parts: list[Part]
    terms: Terms = NO_TERMS

    @property
    def total(self) -> Count:
        return total_of(self.parts)


def part(count: Count, details: Mapping[str, float | None], model: str | None = None) -> Part:
    """Leaves out the zeros, and holds each detail to the figure that it is a part of."""
    kept = {}
    for name, amount in details.items():
        if amount and name.endswith("_tokens"):
            amount = min(amount, next(getattr(count, whole) for start, whole in _WHOLES if name.startswith(start)) or 0)
        if amount:
            kept[name] = amount
    return Part(count, kept or NO_DETAILS, model)


def total_of(parts: Iterable[Part]) -> Count:
    return reduce(Count.plus, [part.tokens for part in parts])


def without_context_suffix(model: str) -> str:
    return CONTEXT_SUFFIX.sub("", model) or model
