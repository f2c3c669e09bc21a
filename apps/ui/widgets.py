"""For long lists of choices. Django's own widgets render a template for each, which takes too long for a thousand."""

from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString


class LongSelect(forms.Select):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = self.format_value(value) or []
        rows = ((key, " selected" if str(key) in chosen else "", label) for key, label in self.choices)
        options = format_html_join("", '<option value="{}"{}>{}</option>', rows)
        return format_html('<select name="{}"{}>{}</select>', name, flatatt(self.attrs | (attrs or {})), options)


class LongChecklist(forms.CheckboxSelectMultiple):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        chosen = set(self.format_value(value) or [])
        rows = ((name, key, " checked" if str(key) in chosen else "", label) for key, label in self.choices)
        boxes = format_html_join("", '<label><input type="checkbox" name="{}" value="{}"{}> {}</label>', rows)
        return format_html("<div>{}</div>", boxes)
