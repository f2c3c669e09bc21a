from typing import Any

from django.db.models.functions import Lower

from apps.console.limits.tabs import limit_tabs
from apps.limits.meter import Reading
from apps.prices.selectors import prices_of
from apps.runs.selectors import unpriced_names
from apps.ui import paging
from apps.ui.forms import FilterForm, search_field
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission


class Lookup(FilterForm):
    name = search_field("Model name, as it is reported")


class Prices(WorkspacePage):
    template_name = "console/prices/list.html"
    title = "Limits"
    description = "Usage is priced as it arrives: at your own price, else the list price, else the fallback rate."
    tab_menu = limit_tabs

    def context(self) -> dict[str, Any]:
        access, reading = self.access, Reading(self.workspace.pk)
        prices, resolver = reading.configuration.prices, reading.configuration.resolver
        own = prices_of(access).order_by(Lower("llm_model__name"), "-starts_on", "pk")
        page: Any = paging.numbered(self.request, own)
        names = unpriced_names(access, reading) if access.has(Permission.LIMIT_READ) else []
        unpriced = paging.numbered(self.request, names, size=10, parameter="names")
        lookup = Lookup(self.request.GET)
        name = lookup.chosen.get("name")
        return {
            "page": page,
            "rows": [(price, prices.own_price(price.llm_model_id, reading.now)) for price in page.items],
            "unpriced": unpriced,
            "unpriced_rows": [(name, resolver.resolve(name)) for name in unpriced.items],
            "fallback_rate": prices.fallback_rate,
            "filters": lookup,
            "quote": prices.quote(name, reading.now) if name else None,
            "may_edit": access.has(Permission.LIMIT_EDIT),
            "may_add_models": access.has(Permission.WORKSPACE_MANAGE),
        }
