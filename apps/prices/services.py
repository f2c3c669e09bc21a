"""A price decides what cost limits count, so each change takes `usageLimit.edit` on the workspace."""

from collections.abc import Sequence
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from django.dispatch import receiver

from apps.core import clock
from apps.core.errors import Conflict, Forbidden
from apps.core.validation import apply_changes, check, validate_and_save
from apps.llm_models.models import LlmModel
from apps.llm_models.selectors import models_of
from apps.llm_models.warnings import Warn
from apps.prices.models import FallbackRate, Price
from apps.prices.rules import Rates
from apps.prices.warnings import for_new_price
from apps.workspaces import signals
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.models import Workspace
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh, one

EDITABLE = {"starts_on", *Rates._fields}


def create_price(
    access: Access, llm_model: LlmModel, *, starts_on: date | None = None, warn: Warn | None = None, **rates: int | None
) -> Price:
    """From today, if no day is given. What the ledger already holds keeps its cost."""
    with editing(access, Permission.LIMIT_EDIT) as access:
        model = one(models_of(access.workspace_id).filter(pk=llm_model.pk), f"model {llm_model.slug!r}", attr="model")
        zone = ZoneInfo(Workspace.objects.get(pk=access.workspace_id).timezone)
        starts_on = starts_on or clock.now().astimezone(zone).date()
        price = _saved(Price(workspace_id=access.workspace_id, llm_model=model, starts_on=starts_on, **rates))
        if warn and (warnings := for_new_price(price)):
            warn(warnings)
        return price


def update_price(access: Access, price: Price, **changes: Any) -> Price:
    with editing(access) as access:
        price = fresh(access, price)
        access.require(Permission.LIMIT_EDIT)
        return _saved(price) if apply_changes(price, changes, EDITABLE) else price


def delete_price(access: Access, price: Price) -> None:
    with editing(access) as access:
        price = fresh(access, price)
        access.require(Permission.LIMIT_EDIT)
        price.delete()


def set_fallback_rate(access: Access, rate: int) -> FallbackRate:
    with editing(access, Permission.LIMIT_EDIT) as access:
        mine = {"workspace_id": access.workspace_id}
        row = FallbackRate.objects.filter(**mine).first() or FallbackRate(**mine)
        if apply_changes(row, {"rate": rate}, {"rate"}):
            validate_and_save(row)
        return row


def _saved(price: Price) -> Price:
    check(price)
    same_day = Price.objects.filter(workspace=price.workspace_id, llm_model=price.llm_model, starts_on=price.starts_on)
    if same_day.exclude(pk=price.pk).exists():
        detail = f"{price.llm_model.name} already has a price from {price.starts_on}. Edit it instead."
        raise Conflict(detail, attr="starts_on")
    price.save()
    return price


@receiver(signals.rerouting, sender=LlmModel)
@receiver(signals.removing, sender=LlmModel)
def _guard_prices(access: Access, **_: Any) -> None:
    """Names move between models, and could be moved to a cheaper one."""
    if not access.has(Permission.LIMIT_EDIT) and Price.objects.filter(workspace_id=access.workspace_id).exists():
        raise Forbidden(f"This changes what usage costs, so it takes {Permission.LIMIT_EDIT.value} as well.")


@receiver(signals.removing, sender=LlmModel)
def _delete_with_model(instances: Sequence[LlmModel], access: Access, **_: Any) -> None:
    for price in Price.objects.filter(llm_model__in=instances):
        delete_price(access, price)
