from typing import Any

from django.contrib import admin
from unfold.widgets import UnfoldAdminTextInputWidget

from apps.llm_models.models import LlmModel
from apps.prices import selectors, services
from apps.prices.forms import RateField
from apps.prices.models import FallbackRate, Price
from apps.prices.rules import Rates
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import dollars
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.confirming import ConfirmingForm
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def _rate(*, required: bool = True) -> RateField:
    help_text = "For a million tokens." if required else "For a million tokens. The input rate, if left empty."
    return RateField(required=required, help_text=help_text, widget=UnfoldAdminTextInputWidget)


class PriceForm(ConfirmingForm, ServiceForm):
    input, output, cache_read, cache_write = _rate(), _rate(), _rate(required=False), _rate(required=False)


class FallbackRateForm(ServiceForm):
    rate = _rate()


class RatesAdmin(AuditedAdmin):
    section, icon = "Configuration", "payments"
    view_permissions, edit_permission = (Permission.LIMIT_READ, Permission.LIMIT_EDIT), Permission.LIMIT_EDIT
    read_only_columns = {name: f"{name}_shown" for name in ("rate", *Rates._fields)}
    may_view = staticmethod(selectors.may_read_prices)


@admin.register(Price)
class PriceAdmin(RatesAdmin):
    form = PriceForm
    list_display = ("llm_model", "starts_on", *(f"{name}_shown" for name in Rates._fields))
    ordering = ("llm_model", "-starts_on")
    prefetch = ("llm_model",)
    editable_fields = ("starts_on", *Rates._fields)
    add_fields = ("llm_model", *editable_fields)
    fields = ("workspace", *add_fields)
    removal_note = "What has been recorded keeps its cost."

    input_shown, output_shown, cache_read_shown, cache_write_shown = map(dollars, Rates._fields)
    create = staticmethod(services.create_price)
    remove = staticmethod(services.delete_price)

    def formfield_for_dbfield(self, db_field: Any, request: Any, **kwargs: Any) -> Any:
        field = super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == "llm_model":  # the usual choices leave out built-in models, which cannot be limited
            field.queryset = self.admin_site.get_model_admin(LlmModel).get_queryset(request).filter(deleted_at=None)
        return field

    def update(self, access: Access, price: Price, **changes: Any) -> Price:
        del changes["warn"]  # its model was confirmed when it was created
        return services.update_price(access, price, **changes)


@admin.register(FallbackRate)
class FallbackRateAdmin(RatesAdmin):
    form = FallbackRateForm
    list_display = ("__str__", "rate_shown")
    add_fields = editable_fields = ("rate",)
    fields = ("workspace", "rate")

    rate_shown = dollars("rate")
    create = staticmethod(services.set_fallback_rate)

    def update(self, access: Access, row: FallbackRate, **changes: Any) -> FallbackRate:
        return services.set_fallback_rate(access, changes.get("rate", row.rate))
