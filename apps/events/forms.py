from typing import Any

from django import forms

from apps.events.models import SUBSCRIBABLE


def event_types_field(widget: Any = forms.CheckboxSelectMultiple) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label="Events",
        choices=[(kind.value, f"{kind.label} ({kind.value})") for kind in SUBSCRIBABLE],
        widget=widget,
        error_messages={"required": "Choose at least one."},
        help_text="You can send only events that you may read yourself. run.released carries the run's payload.",
    )
