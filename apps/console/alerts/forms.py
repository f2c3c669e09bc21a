from collections.abc import Iterable
from typing import Any

from django import forms

from apps.alerts.models import Recipient
from apps.core.validation import NAME_LENGTH
from apps.events.models import URL_LENGTH
from apps.limits.rules import Cap
from apps.projects.models import Project
from apps.ui.widgets import LongSelect


class ThresholdForm(forms.Form):
    percent = forms.IntegerField(
        label="Usage (%)", min_value=1, max_value=99, widget=forms.NumberInput({"autofocus": True})
    )
    limit = forms.TypedChoiceField(coerce=int, empty_value=None, required=False, widget=LongSelect)

    def __init__(self, *args: Any, caps: Iterable[Cap], offers_all: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        everything = [("", "Every limit per day, week or month")] if offers_all else []
        self.fields["limit"].choices = [*everything, *((cap.id, cap.label) for cap in caps)]  # type: ignore[attr-defined]


class RecipientChanges(forms.Form):
    name = forms.CharField(max_length=NAME_LENGTH)
    forecasts = forms.BooleanField(label="Also when a limit is forecast to fill early", required=False, initial=True)


class RecipientForm(RecipientChanges):
    channel = forms.ChoiceField(label="Send by", choices=Recipient.Channel.choices, initial=Recipient.Channel.EMAIL)
    address = forms.CharField(
        max_length=URL_LENGTH,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off", "spellcheck": "false"}),
        help_text="Any email address, or the URL of a Slack incoming webhook. The URL is not shown again.",
    )
    name = forms.CharField(max_length=NAME_LENGTH, required=False, help_text="Optional, as in Finance or #ai-costs.")
    project = forms.ChoiceField(label="About", required=False, widget=LongSelect)
    field_order = ("channel", "address", "name", "project")

    def __init__(self, *args: Any, projects: Iterable[Project], offers_all: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._projects = {project.slug: project for project in projects}
        choices = [(slug, f"Project {project.name} and its workflows") for slug, project in self._projects.items()]
        self.fields["project"].choices = [*([("", "Every limit")] if offers_all else []), *choices]  # type: ignore[attr-defined]

    def clean_project(self) -> Project | None:
        return self._projects.get(self.cleaned_data["project"])
