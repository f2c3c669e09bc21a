"""List prices, from the data that genai-prices bundles. Nothing here uses the network."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from runcap_metering.reservations import PER
from runcap_metering.usage import Terms, without_context_suffix

from apps.core.money import DOLLAR
from apps.prices.rules import HIGHEST_RATE, Tiers, UnitRates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# As in us.anthropic.claude-… or amazon.nova-…
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.){1,2}(?P<model>[a-z].*)")
# Some of their models, embeddings above all, have names that do not tell whose they are.
_MAKERS = ("openai", "google", "mistral", "cohere", "voyageai")
_OPEN_WEIGHTS = re.compile("gpt-oss|llama|qwen|gemma|deepseek|kimi|glm|mixtral")
_NO_SIGN_OF_THE_HOST = ("openrouter", "openai", "google")
_MOST_PREFIXES = 4
_STANDARD_TIERS = ("auto", "default", "standard", "standard_only", "on_demand")
# Two published charges that the library leaves out: Anthropic's for inference in the US alone, on every token,
# and OpenAI's for a cache that lasts twelve hours, as a multiple of the input rate.
_US_ONLY = Decimal("1.1")
_TWELVE_HOUR_CACHE = 2


@cache
def providers() -> "list[Provider]":
    """Slow the first time, so a server calls it before it takes requests."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


@lru_cache(maxsize=1024)
def provider_named(name: str) -> "Provider | None":
    """By the library's id for it, or by the URL of its API."""
    from genai_prices.data_snapshot import find_provider_by_id

    if "://" in name:
        return next((each for each in providers() if re.match(each.api_pattern, name)), None)
    return find_provider_by_id(providers(), name)


def normalised(terms: Terms) -> Terms:
    """With the host under its id, and without whatever makes no difference to a price."""
    if not any(terms):
        return terms
    host = provider_named(terms.provider) if terms.provider else None
    tier = terms.service_tier and terms.service_tier.lower()
    us_only = "us" if terms.inference_geo == "us" else None
    return Terms(host.id if host else None, None if tier in _STANDARD_TIERS else tier, terms.batch, us_only)


class ListPrice(NamedTuple):
    tiers: Tiers
    is_exact: bool  # false if another host's or tier's rates stand in for ones that the list lacks


class Listing:
    """One model's list prices at one host. They may depend on the date, the time of day and the call's terms."""

    def __init__(self, provider: "Provider", model: "ModelInfo", asked_of: "Provider | None", name: str = "") -> None:
        self._model = model
        # Many hosts serve an open-weight model, each at its own price. Its maker's name does not say which it was.
        is_a_guess = provider.id in _NO_SIGN_OF_THE_HOST and _OPEN_WEIGHTS.search(name) and "openrouter/" not in name
        self._is_the_hosts = asked_of is provider or (asked_of is None and not is_a_guess)
        # A host that resells a model has its maker's standard rates, and tiers of its own that are not listed.
        self._variants = (model.price_variants or []) if any(model is each for each in provider.models) else []
        # Without a host, a model that one of them gives away must not pass for a free one.
        self._may_be_free = asked_of is provider or model.id.endswith(":free")

    def at(self, moment: datetime, terms: Terms) -> ListPrice | None:
        """For terms that are `normalised`."""
        asked = []
        if tier := terms.service_tier:
            asked.append({"service_tier": tier, "speed": tier})
        if terms.batch:
            asked.append({"processing": "batch"})
        listed = [context for context in asked if self._has_rates_for(context, moment)]
        prices = self._model.get_prices(moment, {key: value for context in listed for key, value in context.items()})
        rates = tuple((key, _steps(price)) for key, price in vars(prices).items() if price is not None)
        if not (rates or self._may_be_free):
            return None
        return ListPrice(_tiers(rates, terms.inference_geo == "us"), self._is_the_hosts and listed == asked)

    def _has_rates_for(self, context: dict[str, str], moment: datetime) -> bool:
        return any(
            variant.when.items() <= context.items() and (not variant.constraint or variant.constraint.active(moment))
            for variant in self._variants
        )


@lru_cache(maxsize=4096)
def listing(name: str, provider: str | None = None) -> Listing | None:
    # The library's own lookup needs to be told the provider, and remembers every name that it is ever asked.
    host = provider_named(provider) if provider else None
    for candidate, model_name in _readings(without_context_suffix(name.strip().lower()), host):
        if model := candidate.find_model(model_name, all_providers=providers()):
            return Listing(candidate, model, host, name.lower())
    return None


def _readings(name: str, host: "Provider | None") -> "Iterator[tuple[Provider, str]]":
    """Whose model a name may be, and what they call it, from the likeliest down."""

    def named(provider_id: str, model_name: str) -> "list[tuple[Provider, str]]":
        provider = provider_named(provider_id)
        return [(provider, model_name)] if provider else []

    def recognising(model_name: str) -> "list[tuple[Provider, str]]":
        return [
            (each, model_name) for each in providers() if each.model_match and each.model_match.is_match(model_name)
        ]

    *prefixes, bare = name.split("/")
    if host:
        yield from ((host, each) for each in (name, name.partition("/")[2] or name, bare))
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


_Steps = tuple[tuple[int, Decimal], ...]  # a price, and the input above which it holds


def _steps(price: Any) -> _Steps:
    if isinstance(price, Decimal):
        return ((0, price),)
    return ((0, price.base), *((tier.start, tier.price) for tier in price.tiers))


@lru_cache(maxsize=4096)
def _tiers(prices: tuple[tuple[str, _Steps], ...], us_only: bool) -> Tiers:
    from genai_prices.data_units import unit_data

    units = {unit.get("price_key", name): (name, unit["per"]) for name, unit in unit_data.items()}
    tiers = []
    for threshold in sorted({0, *(start for _, steps in prices for start, _ in steps)}):
        rates = {}
        for key, steps in prices:
            name, per = units[key]
            rate = next(price for start, price in reversed(steps) if start <= threshold) * DOLLAR * PER / per
            if name.endswith("_tokens"):
                rate = min(rate * _US_ONLY if us_only else rate, Decimal(HIGHEST_RATE))
            rates[name] = math.ceil(rate)
        if "cache_write_tokens" in rates and "cache_write_1h_tokens" not in rates:
            rates["cache_write_12h_tokens"] = _TWELVE_HOUR_CACHE * rates["input_tokens"]
        tiers.append((threshold, UnitRates(rates)))
    return tuple(tiers)
