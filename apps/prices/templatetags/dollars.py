from django import template

from apps.core import money

register = template.Library()


@register.filter
def dollars(amount: int | None) -> str:
    return "" if amount is None else money.show(amount)


@register.filter
def exact_dollars(amount: int | None) -> str:
    return "" if amount is None else money.show_exact(amount)
