"""The {% table %} tag, in which each column is written once: its heading, its classes and its cell.

    {% table run, cost in rows %}
      {% column "Run" %}<a href="...">{{ run.external_id }}</a>
      {% column "Cost" "number" if with_costs %}{% dollars cost %}
      {% column "Actions" "actions" %}{% action "Stop" "stop_run" run.external_id style="small" %}
    {% endtable %}

The first column names the row. On a phone a row becomes a card, with each heading beside its cell.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.template import Context, Node, NodeList, TemplateSyntaxError
from django.template.base import FilterExpression, Parser, Token
from django.template.defaulttags import TemplateIfParser
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from apps.ui.dollars import PLACES, Dollars, places_in_column


class Column(NamedTuple):
    heading: FilterExpression
    classes: FilterExpression
    condition: Any  # as {% if %} parses it, or None
    content: NodeList


class Table(Node):
    def __init__(self, names: list[str], rows: FilterExpression, columns: list[Column]) -> None:
        self.names, self.rows, self.columns = names, rows, columns

    def render(self, context: Context) -> SafeString:
        shown = [each for each in self.columns if each.condition is None or each.condition.eval(context)]
        html = ['<div class="table"><table class="stacked"><thead><tr>']
        rows = list(self.rows.resolve(context))
        cells: list[tuple[str, NodeList, str, int | None]] = []
        for column in shown:
            heading, classes = column.heading.resolve(context), column.classes.resolve(context)
            head, opening, closing = _tags(heading, classes, names_the_row=not cells)
            html.append(head)
            amounts = column.content.get_nodes_by_type(Dollars)
            places = places_in_column(amounts, self._each(rows, context)) if amounts else None
            cells.append((opening, column.content, closing, places))
        html.append("</tr></thead><tbody>")
        for row in self._each(rows, context):
            html.append("<tr>")
            for opening, content, closing, places in cells:
                row[PLACES] = places
                html += [opening, content.render(row).strip(), closing]
            html.append("</tr>\n")
        return mark_safe("".join([*html, "</tbody></table></div>"]))

    def _each(self, rows: list[Any], context: Context) -> Iterator[Context]:
        for row in rows:
            with context.push(dict(zip(self.names, row if len(self.names) > 1 else [row], strict=True))):
                yield context


def _tags(heading: str, classes: str, *, names_the_row: bool) -> tuple[str, str, str]:
    """A column's heading, and what opens and closes each of its cells."""
    if classes == "actions":
        head = format_html('<th scope="col"><span class="visually-hidden">{}</span></th>', heading)
        return head, '<td class="actions">', "</td>"
    head = format_html('<th scope="col"{}>{}</th>', mark_safe(' class="number"' * ("number" in classes)), heading)
    attribute = format_html(' class="{}"', classes) if classes else ""
    if names_the_row:
        return head, format_html('<th scope="row"{}>', attribute), "</th>"
    return head, format_html('<td data-label="{}"{}>', heading, attribute), "</td>"


def table(parser: Parser, token: Token) -> Table:
    words = token.split_contents()
    if len(words) < 4 or words[-2] != "in":
        raise TemplateSyntaxError("Write {% table row in rows %}.")
    parser.parse(("column",))
    columns = []
    while (token := parser.next_token()).contents != "endtable":
        _, heading, *rest = token.split_contents()
        classes = rest.pop(0) if rest and rest[0] != "if" else '""'
        condition = TemplateIfParser(parser, rest[1:]).parse() if rest else None
        content = parser.parse(("column", "endtable"))
        columns.append(Column(parser.compile_filter(heading), parser.compile_filter(classes), condition, content))
    return Table([name.rstrip(",") for name in words[1:-2]], parser.compile_filter(words[-1]), columns)
