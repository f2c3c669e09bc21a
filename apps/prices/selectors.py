from django.db.models import QuerySet

from apps.prices.models import FallbackRate, Price
from apps.prices.rules import DEFAULT_FALLBACK_RATE
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one


def fallback_rate(workspace_id: int) -> int:
    chosen = FallbackRate.objects.filter(workspace_id=workspace_id).first()
    return chosen.rate if chosen else DEFAULT_FALLBACK_RATE


def may_read_prices(access: Access) -> bool:
    return access.has_anywhere(Permission.LIMIT_READ) or access.has(Permission.LIMIT_EDIT)


def require_reading(access: Access) -> None:
    if not may_read_prices(access):
        access.require_anywhere(Permission.LIMIT_READ)


def prices_of(access: Access) -> QuerySet[Price]:
    require_reading(access)
    return Price.objects.filter(workspace_id=access.workspace_id).select_related("llm_model")


def price_by_id(access: Access, price_id: int) -> Price:
    return one(prices_of(access).filter(pk=price_id), f"price {price_id}")
