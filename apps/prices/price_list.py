"""The prices that hold in one workspace: its own, then the list prices, then its fallback rate."""

from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from apps.llm_models.rules import Resolver
from apps.prices import catalogue
from apps.prices.models import Price
from apps.prices.rules import Cost, Estimated, Rates, Tiers, rates_for
from apps.prices.selectors import fallback_rate


class Quote(NamedTuple):
    source: Literal["own", "list", "fallback"]
    tiers: Tiers

    def of_parts(self, input: int, output: int, read: int, written: int, *, one_call: bool = True) -> Cost:
        """A sum of many calls does not show that any of them was long enough for a higher tier."""
        amount = rates_for(self.tiers, input if one_call else 0).of_parts(input, output, read, written)
        return Cost(amount, Estimated.NO_PRICE if self.source == "fallback" and input + output else None)

    def of_total(self, tokens: int, *, one_call: bool = False) -> Cost:
        if not tokens:
            return Cost(0)
        amount = rates_for(self.tiers, tokens if one_call else 0).of_total(tokens)
        return Cost(amount, Estimated.NO_PRICE if self.source == "fallback" else Estimated.TOTAL_ONLY)


class PriceList:
    def __init__(self, workspace_id: int, resolver: Resolver, zone: ZoneInfo) -> None:
        self._resolver = resolver
        self._zone = zone
        self.fallback_rate = fallback_rate(workspace_id)
        self._fallback = Quote("fallback", ((0, Rates.of(self.fallback_rate, None, None, None)),))
        # The commands of one transaction share their moment, and most share their model.
        self.quote = lru_cache(maxsize=32)(self._quote)
        self._newest_first: dict[int, list[Price]] = defaultdict(list)
        for price in Price.objects.filter(workspace_id=workspace_id).order_by("-starts_on"):
            self._newest_first[price.llm_model_id].append(price)

    def own_price(self, model_id: int, moment: datetime) -> Price | None:
        for price in self._newest_first.get(model_id, ()):
            if price.starts_on <= moment.astimezone(self._zone).date():
                return price
        return None

    def _quote(self, name: str, moment: datetime) -> Quote:
        """For a model's name as it was reported."""
        model = self._resolver.resolve(name)
        if model and (price := self.own_price(model.id, moment)):
            return Quote("own", ((0, price.rates),))
        if (listing := catalogue.listing(name)) and (tiers := listing.at(moment)):
            return Quote("list", tiers)
        return self._fallback
