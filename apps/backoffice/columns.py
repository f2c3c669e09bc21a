"""Ways to show a value, for lists and read-only fields alike."""

import json
from typing import Any

from django.contrib import admin
from django.utils.html import format_html
from django.utils.safestring import SafeString


def amount(name: str, label: str | None = None) -> Any:
    """A column with thousands separators. Assign it to an attribute of the admin."""

    @admin.display(description=label or name.replace("_", " "), ordering=name)
    def column(_: object, row: Any) -> str:
        value = getattr(row, name)
        return "-" if value is None else f"{value:,}"

    return column


def document(name: str, label: str | None = None) -> Any:
    """A JSON field, laid out."""

    @admin.display(description=label or name.replace("_", " "))
    def column(_: object, row: Any) -> str:
        value = getattr(row, name)
        return preformatted(json.dumps(value, indent=2, ensure_ascii=False)) if value else "-"

    return column


def preformatted(text: str) -> SafeString:
    return format_html('<pre class="document">{}</pre>', text)
