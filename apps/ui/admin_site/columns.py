"""Ways to show a value, for lists and read-only fields alike. Assign one to an attribute of the admin."""

import json
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.db.models import Choices
from django.utils.html import format_html
from django.utils.safestring import SafeString
from unfold.decorators import display

from apps.core import money
from apps.ui.statuses import look_of

_COLOURS = {"good": "success", "info": "info", "warn": "warning", "bad": "danger"}


def _column(name: str, label: str | None, write: Callable[[Any], str]) -> Any:
    @admin.display(description=label or name.replace("_", " "), ordering=name)
    def column(_: object, row: Any) -> str:
        value = getattr(row, name)
        return "-" if value in (None, [], {}) else write(value)

    return column


def text(path: str, label: str, ordering: str | None = None) -> Any:
    """An attribute that is no field, such as one that `prepare` has set. The path may have dots."""
    return admin.display(description=label, ordering=ordering)(lambda _, row: str(attrgetter(path)(row) or "-"))


def flag(path: str, label: str) -> Any:
    return admin.display(description=label, boolean=True)(lambda _, row: attrgetter(path)(row))


def verbatim(label: str, text_of: Callable[[Any], str]) -> Any:
    """Text that keeps its lines and indents."""
    return admin.display(description=label)(lambda _, row: preformatted(text_of(row)))


def amount(name: str, label: str | None = None) -> Any:
    return _column(name, label, "{:,}".format)


def dollars(name: str, label: str | None = None) -> Any:
    return _column(name, label, money.show_exact)


def document(name: str, label: str | None = None) -> Any:
    """A JSON field, laid out."""
    return _column(name, label, lambda value: preformatted(json.dumps(value, indent=2, ensure_ascii=False)))


def status(choices: type[Choices], label_of: Callable[[Any], str]) -> Any:
    """In the colours that the pages give it."""
    colours = {each.label: _COLOURS[tone] for each in choices if (tone := look_of(each.label)[0]) in _COLOURS}
    return display(description="status", label=colours)(lambda _, row: label_of(row))


def preformatted(text: str) -> SafeString:
    return format_html('<pre class="document">{}</pre>', text)
