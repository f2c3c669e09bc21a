from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import reverse_lazy

from apps.core.errors import Invalid, Refusal
from apps.ui.amounts import read_amount
from apps.ui.widgets import LongSelect


def show_refusal(form: forms.BaseForm, refusal: Refusal) -> None:
    """Puts a service's complaint beside the field that it names, or else above the form.

    A form whose fields are named otherwise maps them in `refusal_fields`.
    """
    name = getattr(form, "refusal_fields", {}).get(refusal.attr, refusal.attr)
    is_shown = name in form.fields and not form[name].is_hidden
    form.add_error(name if is_shown else None, refusal.detail)


def beside_the_button(text: str, status: int) -> HttpResponse:
    """An answer that the page's script shows in the form, which stays as it was typed."""
    return HttpResponse(text, status=status, content_type="text/plain; charset=utf-8")


class AmountField(forms.Field):
    """Reads 20000000, 20,000,000, 20M or 1.5m. The page shows the number understood while it is typed."""

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"data-amount": reverse_lazy("amount"), "autocomplete": "off", "spellcheck": "false"}

    def prepare_value(self, value: Any) -> Any:
        return f"{value:,}" if isinstance(value, int) else value

    def read(self, text: str) -> int:
        return read_amount(text)

    def to_python(self, value: Any) -> int | None:
        text = "" if value is None else str(value).strip()
        try:
            return self.read(text) if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error), code="invalid") from None


class DateField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")
    input_formats = ["%Y-%m-%d"]  # 03/04/2027 is a different day on each side of the Atlantic

    def validate(self, value: Any) -> None:
        super().validate(value)
        if value and not 1970 <= value.year < 9999:
            raise forms.ValidationError("Use a year from 1970 to 9998.")


class FilterForm(forms.Form):
    """A list's filters, read from its URL. `ui/filters.html` shows them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.auto_id = "filter_%s"
        for field in self.fields.values():
            field.required = False

    @property
    def chosen(self) -> dict[str, Any]:
        """The filters that have a value. One with a mistake is left out, and the page says so."""
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value not in (None, "", False)}

    def require_valid(self) -> None:
        """For an export, since a file cannot say that it ignored a filter."""
        for field in self:
            if field.errors:
                raise Invalid(f"{field.label}: {field.errors[0]}")


def search_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, max_length=200, widget=forms.SearchInput({"placeholder": label}))


def filter_field(label: str, everything: str, choices: Any = ()) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=[("", everything), *choices], widget=LongSelect)
