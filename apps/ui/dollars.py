"""The {% dollars %} tag, for an amount in a column.

{% dollars run.cost %}             in a {% table %}: rounded, to the same decimal place all down the column
{% dollars price.input exact %}    the same with nothing rounded
{% dollars row.cost like total %}  anywhere else: to the decimal place that suits `total`
"""

from collections.abc import Iterable
from typing import Any

from django.template import Context, Node, TemplateSyntaxError
from django.template.base import FilterExpression, Parser, Token
from django.utils.html import escape, format_html

from apps.core import money

PLACES = "decimal_places"  # in the context of a table's cell


class Dollars(Node):
    def __init__(self, amount: FilterExpression, like: FilterExpression | None, exact: bool) -> None:
        self.amount, self.like, self.exact = amount, like, exact

    def render(self, context: Context) -> str:
        amount = self.amount.resolve(context)
        if not isinstance(amount, int):
            return ""
        places = money.places_for([self.like.resolve(context)]) if self.like else context.get(PLACES)
        shown = money.show(amount, places or money.places_for([amount], exact=self.exact))
        exact = money.show_exact(amount)
        is_rounded = shown.rstrip("0") != exact.rstrip("0")
        return format_html('<span title="{}">{}</span>', exact, shown) if is_rounded else escape(shown)


def places_in_column(tags: list[Any], rows: Iterable[Context]) -> int:
    amounts = (tag.amount.resolve(context) for context in rows for tag in tags)
    return money.places_for([each for each in amounts if isinstance(each, int)], exact=any(tag.exact for tag in tags))


def dollars(parser: Parser, token: Token) -> Dollars:
    match token.split_contents()[1:]:
        case [amount]:
            return Dollars(parser.compile_filter(amount), None, exact=False)
        case [amount, "exact"]:
            return Dollars(parser.compile_filter(amount), None, exact=True)
        case [amount, "like", other]:
            return Dollars(parser.compile_filter(amount), parser.compile_filter(other), exact=False)
    raise TemplateSyntaxError("Write {% dollars amount %}, and then perhaps `exact` or `like other`.")
