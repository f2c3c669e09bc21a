"""The sample company's cost limits, prices and temporary increases."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from apps.core import clock, money
from apps.limits.increases.services import add_increase, answer_request, request_increase
from apps.limits.matrix import Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.models import Limit
from apps.limits.selectors import subject_named
from apps.limits.services import create_limit
from apps.llm_models.selectors import model_by_slug
from apps.prices.services import create_price
from apps.workspaces.access import Access

_BUDGETS = (
    (Scope.WORKSPACE, None, Period.MONTH, "25000"),
    (Scope.PROJECT, "payments", Period.MONTH, "4000"),
    (Scope.PROJECT, "platform", Period.WEEK, "4500"),
    (Scope.WORKFLOW, "support/replies", Period.RUN, "150"),
)


def set_up(admin: Access) -> None:
    for scope, path, period, maximum in _BUDGETS:
        warning = None if period == Period.RUN else 80
        add_limit(admin, scope, path, period, money.parse(maximum), Kind.COST, warning_percent=warning)
    _price_opus(admin, input="13.50", output="67.50", cache_read="1.35", cache_write="16.875")


def changes(admin: Access, lead: Access) -> dict[int, Callable[[], object]]:
    """By how many days ago they were made."""
    return {
        21: lambda: _request_increase(lead, "800", 4, "Month-end invoice matching", admin),
        14: lambda: _price_opus(admin, input="12", output="60", cache_read="1.20", cache_write="15"),
        8: lambda: _request_increase(
            lead, "5000", 30, "Re-run all of last year's disputes", admin, refusal="Try a sample first."
        ),
        4: lambda: add_increase(
            admin,
            limit_id(admin, "Platform cost per week"),
            amount=money.parse("1000"),
            until=clock.now().date() + timedelta(days=12),
            reason="Reviews for the framework upgrade",
        ),
        6: lambda: _request_increase(lead, "1200", 14, "Chargebacks have doubled since the sale"),
    }


def _price_opus(admin: Access, **rates: str) -> None:
    amounts = {name: money.parse(rate) for name, rate in rates.items()}
    create_price(admin, model_by_slug(admin, "opus"), starts_on=None, warn=None, **amounts)


def _request_increase(
    lead: Access, dollars: str, days: int, reason: str, admin: Access | None = None, refusal: str = ""
) -> None:
    monthly, until = limit_id(lead, "Payments cost per month"), clock.now().date() + timedelta(days=days)
    request = request_increase(lead, monthly, amount=money.parse(dollars), until=until, reason=reason)
    if admin:
        answer_request(admin, request.pk, approve=not refusal, note=refusal)


def limit_id(access: Access, name: str) -> int:
    return Limit.objects.get(workspace_id=access.workspace_id, name=name).pk


def add_limit(
    access: Access, scope: Scope, path: str | None, period: Period, maximum: int, kind: Kind = Kind.TOKENS, **more: Any
) -> Limit:
    subject = subject_named(Reading(access.workspace_id).configuration, scope, path)
    return create_limit(access, subject, kind=kind, period=period, maximum=maximum, **more)
