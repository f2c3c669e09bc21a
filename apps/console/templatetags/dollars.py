from django import template

from apps.core import money

register = template.Library()


@register.filter
def dollars(amount: int | None) -> str:
    """For an amount on its own. In a table, use the {% dollars %} tag, which gives a column one precision."""
    return "" if amount is None else money.show(amount)


@register.filter
def exact_dollars(amount: int | None) -> str:
    return "" if amount is None else money.show_exact(amount)
