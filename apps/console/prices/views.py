from typing import Any

from django.db.models import F
from django.db.models.functions import Lower
from django.utils import timezone

from apps.console import menus
from apps.console.prices.forms import FallbackRateForm, PriceForm
from apps.core import clock, money
from apps.limits.meter import Reading
from apps.llm_models.selectors import model_by_slug, models_of
from apps.llm_models.services import create_model_for_name
from apps.prices import selectors, services
from apps.runs.selectors import unpriced_names
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, EditPage, FormPage
from apps.ui.forms import FilterForm, search_field
from apps.ui.views import WorkspacePage
from apps.workspaces.editing import editing
from apps.workspaces.permissions import Permission


class Lookup(FilterForm):
    name = search_field("Model name, as it is reported")


class Prices(WorkspacePage):
    template_name = "console/prices/list.html"
    title = "Limits"
    description = "Usage is priced as it arrives: at your own price, else the list price, else the fallback rate."
    tab_menu = menus.LIMITS

    def context(self) -> dict[str, Any]:
        access, reading = self.access, Reading(self.workspace.pk)
        prices, resolver = reading.configuration.prices, reading.configuration.resolver
        own = selectors.prices_of(access).order_by(Lower("llm_model__name"), "-starts_on", "pk")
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


class PriceFormPage(FormPage):
    workspace_permission = Permission.LIMIT_EDIT
    parents = [("Prices", "prices")]

    def load(self, price_id: int | None = None, **_: Any) -> None:
        if price_id is not None:
            self.instance = selectors.price_by_id(self.access, price_id)


class AddPrice(PriceFormPage):
    """With `?name=`, for a reported name that has no model of its own yet."""

    template_name = "console/prices/form.html"
    title = "Set a price"
    form_class = PriceForm
    submit_label = "Create price"
    success_message = "Price created."

    def load(self, price_id: int | None = None, **_: Any) -> None:
        super().load()
        self.name = self.request.GET.get("name", "").strip()
        if self.name:
            self.description = f"This also adds “{self.name}” to your LLM models."

    def form_arguments(self) -> dict[str, Any]:
        built_ins_first = models_of(self.workspace.pk).order_by(F("workspace").asc(nulls_first=True))
        names = {model.slug: f"{model.name} (built-in)" if model.built_in else model.name for model in built_ins_first}
        return {
            "models": None if self.name else sorted(names.items(), key=lambda choice: choice[1].casefold()),
            "initial": {"model": self.request.GET.get("model"), "starts_on": timezone.localdate(clock.now())},
        }

    def save(self, form: PriceForm) -> None:
        values = dict(form.cleaned_data)
        warnings: list[str] = []
        with editing(self.access) as access:
            slug = values.pop("model", None)
            model = model_by_slug(access, slug) if slug else create_model_for_name(access, self.name, warnings.extend)
            services.create_price(access, model, warn=warnings.extend, **values)
            form.confirm(warnings)


class EditPrice(PriceFormPage, EditPage):
    template_name = "console/prices/form.html"
    form_class = PriceForm
    submit_label = "Save price"
    success_message = "Price saved."
    service = staticmethod(services.update_price)

    def describe(self) -> None:
        self.title = f"Edit the price of {self.instance.llm_model.name}"

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {name: getattr(self.instance, name) for name in services.EDITABLE}}


class RemovePrice(PriceFormPage, ConfirmPage):
    title = "Remove this price?"
    submit_label = "Remove price"
    success_message = "Price removed."
    service = staticmethod(services.delete_price)

    def describe(self) -> None:
        price = self.instance
        self.description = (
            f"From {price.starts_on}, a million tokens of “{price.llm_model.name}” cost "
            f"{money.show_exact(price.input)} in and {money.show_exact(price.output)} out. "
            "It goes back to your earlier price, or to its list price. Recorded usage keeps its cost."
        )


class EditFallbackRate(PriceFormPage, EditPage):
    title = "Change the fallback rate"
    description = "Keep it high: a model that nobody has priced must not slip under a cost limit."
    form_class = FallbackRateForm
    submit_label = "Save rate"
    success_message = "Fallback rate saved."
    service = staticmethod(services.set_fallback_rate)

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {"rate": selectors.fallback_rate(self.workspace.pk)}}
