"""Saves only what a person changed in a form, when someone else may have saved since it was opened.

The form carries the values that it showed. A field that was left alone takes the value that is stored now. One that
both people changed is a clash, which is shown and not saved.
"""

from collections.abc import Iterable, Iterator

import msgspec
from django import forms
from django.http import QueryDict

SHOWN = "shown_values"

# By each field's name in the HTML, what a browser would send for it.
Values = dict[str, list[str]]


def shown_values(all_forms: Iterable[forms.BaseForm]) -> str:
    """For the hidden field: the stored values, which are the forms' initial ones."""
    return msgspec.json.encode({field.html_name: _stored(field) for field in _editable(all_forms)}).decode()


def merge(all_forms: Iterable[forms.BaseForm], data: QueryDict) -> list[tuple[forms.BoundField, str]]:
    """Changes `data`, to which the forms are bound. Returns each field that clashes, with what to say of it."""
    try:
        shown = msgspec.json.decode(data.get(SHOWN) or "{}", type=Values)
    except msgspec.DecodeError:
        shown = {}
    clashes = []
    for field in _editable(all_forms):
        before, theirs, mine = shown.get(field.html_name), _stored(field), _as_sent(field, field.data)
        if before is None or theirs in (before, mine):
            continue
        if getattr(field.field.widget, "allow_multiple_selected", False):  # each box is a choice of its own
            removed = set(before) - set(mine)
            data.setlist(field.html_name, sorted({*theirs, *(set(mine) - set(before))} - removed))
        elif mine == before:
            data.setlist(field.html_name, theirs)
        else:
            said = f"Someone else changed this to {_readable(field, theirs)} meanwhile. Save again to replace that."
            clashes.append((field, said))
    return clashes


def show_clashes(clashes: Iterable[tuple[forms.BoundField, str]]) -> None:
    for field, said in clashes:
        field.form.add_error(field.name, said)


def _editable(all_forms: Iterable[forms.BaseForm]) -> Iterator[forms.BoundField]:
    return (field for form in all_forms for field in form.visible_fields() if not field.field.disabled)


def _stored(field: forms.BoundField) -> list[str]:
    return _as_sent(field, field.field.prepare_value(field.initial))


def _as_sent(field: forms.BoundField, value: object) -> list[str]:
    widget = field.field.widget
    if isinstance(widget, forms.CheckboxInput):
        return ["on"] if value else []
    if isinstance(widget, forms.MultiWidget):
        raise TypeError(f"{field.name} has several inputs, which cannot be merged.")
    written = widget.format_value(value)
    texts = written if isinstance(written, list) else [written]
    return sorted(filter(None, (str(text or "").replace("\r\n", "\n").strip() for text in texts)))


def _readable(field: forms.BoundField, value: list[str]) -> str:
    if not value:
        return "nothing"
    labels = {str(key): label for key, label in getattr(field.field, "choices", ())}
    return f"“{labels.get(value[0], value[0])}”"
