from typing import Any

from django import forms

from apps.prices.forms import RateField
from apps.ui.confirming import ConfirmingForm
from apps.ui.forms import DateField
from apps.ui.widgets import LongSelect


class PriceForm(ConfirmingForm, forms.Form):
    """Without `models` to choose from, the model is already settled."""

    model = forms.ChoiceField(widget=LongSelect, error_messages={"required": "Choose one."})
    starts_on = DateField(label="From", help_text="Usage that is already recorded keeps its cost.")
    input = RateField()
    output = RateField()
    cache_read = RateField(required=False)
    cache_write = RateField(required=False)

    def __init__(self, *args: Any, models: list[tuple[str, str]] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if models is None:
            del self.fields["model"]
        else:
            self.fields["model"].choices = [("", "Choose…"), *models]  # type: ignore[attr-defined]
        for name in ("cache_read", "cache_write"):
            self.fields[name].widget.attrs["placeholder"] = "Same as input"


class FallbackRateForm(forms.Form):
    rate = RateField(label="US dollars for a million tokens")
