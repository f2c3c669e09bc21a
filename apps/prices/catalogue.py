"""List prices, from the data that genai-prices bundles. Nothing here uses the network."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from apps.core.money import DOLLAR
from apps.prices.rules import HIGHEST_RATE, Rates, Tiers

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# As in us.anthropic.claude-… or amazon.nova-…
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.){1,2}(?P<model>[a-z].*)")
# Some of their models, embeddings above all, have names that do not tell whose they are.
_MAKERS = ("openai", "google", "mistral", "cohere", "voyageai")
_MOST_PREFIXES = 4


@cache
def providers() -> "list[Provider]":
    """Slow the first time, so a server calls it before it takes requests."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


class Listing:
    """One model's list prices, which may depend on the date and on the time of day."""

    def __init__(self, model: "ModelInfo") -> None:
        self._model = model
        self._tiers: dict[int, Tiers | None] = {}

    def at(self, moment: datetime) -> Tiers | None:
        prices = self._model.get_prices(moment)
        if id(prices) not in self._tiers:
            self._tiers[id(prices)] = _tiers_of(prices, free=self._model.id.endswith(":free"))
        return self._tiers[id(prices)]


@lru_cache(maxsize=4096)
def listing(name: str) -> Listing | None:
    # The library's own lookup needs to be told the provider, and remembers every name that it is ever asked.
    for provider, model_name in _readings(name.strip().lower()):
        if model := provider.find_model(model_name, all_providers=providers()):
            return Listing(model)
    return None


def _readings(name: str) -> "Iterator[tuple[Provider, str]]":
    """Whose model a name may be, and what they call it, from the likeliest down."""
    from genai_prices.data_snapshot import find_provider_by_id

    def named(provider_id: str, model_name: str) -> "list[tuple[Provider, str]]":
        provider = find_provider_by_id(providers(), provider_id)
        return [(provider, model_name)] if provider else []

    def recognising(model_name: str) -> "list[tuple[Provider, str]]":
        return [
            (each, model_name) for each in providers() if each.model_match and each.model_match.is_match(model_name)
        ]

    *prefixes, bare = name.split("/")
    for index, prefix in enumerate(prefixes[:_MOST_PREFIXES]):
        yield from named(prefix, "/".join([*prefixes[index + 1 :], bare]))
    if prefixes:
        yield from named("openrouter", name)
        yield from recognising(name)
    if bedrock := _BEDROCK_ID.fullmatch(bare):
        yield from named("aws", bare)
        yield from recognising(bedrock["model"])
    yield from recognising(bare)
    for maker in _MAKERS:
        yield from named(maker, bare)


def _tiers_of(prices: "ModelPrice", *, free: bool) -> Tiers | None:
    """None for a model that is not priced by the token, which must not pass for a free one."""
    listed: list[Any] = [prices.input_mtok, prices.output_mtok, prices.cache_read_mtok, prices.cache_write_mtok]
    if listed[0] is None and listed[1] is None:
        return ((0, Rates(0, 0, 0, 0)),) if free else None
    thresholds = sorted({0, *(tier.start for price in listed for tier in getattr(price, "tiers", ()))})
    tiers = []
    for threshold in thresholds:
        input, *others = (_rate_above(price, threshold) for price in listed)
        tiers.append((threshold, Rates.of(input or 0, *others)))
    return tuple(tiers)


def _rate_above(price: Any, threshold: int) -> int | None:
    if hasattr(price, "tiers"):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= threshold), price.base)
    return None if price is None else min(math.ceil(price * DOLLAR), HIGHEST_RATE)
