from typing import Any

from django import forms

from apps.llm_models import patterns


class PatternsField(forms.Field):
    """One on each line, or with commas between them."""

    widget = forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false"})

    def __init__(self, **options: Any) -> None:
        help_text = (
            "The names that providers report, one on each line. * stands for any text. "
            "Leave it empty to match the name above."
        )
        super().__init__(required=False, help_text=help_text, **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        return patterns.split(forms.CharField(required=False, max_length=20_000).clean(value).splitlines())
