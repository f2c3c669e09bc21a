"""The prices that hold in one workspace: its own, then the list prices, then its fallback rate."""

from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from runcap_metering.usage import NO_TERMS, Terms

from apps.llm_models.rules import Resolver
from apps.prices import catalogue
from apps.prices.models import Price
from apps.prices.quotes import Extras, Quote
from apps.prices.rules import Estimated, Rates
from apps.prices.selectors import fallback_rate


class PriceList:
    def __init__(self, workspace_id: int, resolver: Resolver, zone: ZoneInfo) -> None:
        self._resolver = resolver
        self._zone = zone
        self.fallback_rate = fallback_rate(workspace_id)
        flat = Rates.of(self.fallback_rate, None, None, None).by_unit()
        self._fallback = Quote("fallback", ((0, flat),), Estimated.NO_PRICE)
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

    def _quote(self, name: str, moment: datetime, terms: Terms = NO_TERMS, *, for_tokens: bool = True) -> Quote:
        """For a model's name as it was reported. A model that is listed by the second has no price `for_tokens`."""
        listing = catalogue.listing(name, terms.provider)
        listed = listing.at(moment, terms) if listing else None
        model = self._resolver.resolve(name)
        if model and (price := self.own_price(model.id, moment)):
            plain = listing.at(moment, NO_TERMS) if listing else None
            extras = Extras(listed, plain.tiers[0][1]) if listed and plain else None
            return Quote("own", ((0, price.rates.by_unit()),), extras=extras)
        if listed and not (for_tokens and listed.tiers[0][1].is_not_by_the_token):
            return Quote("list", listed.tiers, None if listed.is_exact else Estimated.UNLISTED_RATE)
        return self._fallback
