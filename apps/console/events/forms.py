from django import forms

from apps.core.validation import NAME_LENGTH
from apps.events.forms import event_types_field
from apps.events.models import URL_LENGTH
from apps.ui.forms import FilterForm, filter_field


class WebhookForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=URL_LENGTH,
        widget=forms.URLInput({"placeholder": "https://dispatcher.example.com/runcap", "autofocus": True}),
        help_text="Runcap posts each event here, until it is answered with a 2xx status.",
    )
    name = forms.CharField(max_length=NAME_LENGTH, required=False, help_text="The URL's host, if left empty.")
    event_types = event_types_field()


class WebhookChanges(WebhookForm):
    enabled = forms.BooleanField(
        label="This webhook is on", required=False, help_text="While it is off, its events wait for it."
    )


class DeliveryFilters(FilterForm):
    status = filter_field(
        "Status", "Any status", [("pending", "Pending"), ("delivered", "Delivered"), ("failed", "Failed or retrying")]
    )
