from typing import Any

from django import forms
from django.utils.text import slugify

from apps.core.validation import NAME_LENGTH, SLUG_LENGTH


class NamedForm(forms.Form):
    """A name for people and a slug for programs. A new thing's slug follows from its name, unless it is given."""

    name = forms.CharField(max_length=NAME_LENGTH)
    slug = forms.CharField(max_length=SLUG_LENGTH)

    def __init__(self, *args: Any, instance: Any = None, **kwargs: Any) -> None:
        if instance:
            kwargs["initial"] = {name: getattr(instance, name) for name in self.base_fields}
        super().__init__(*args, **kwargs)
        slug = self.fields["slug"]
        slug.required = bool(instance)
        slug.help_text = (
            "Programs refer to it by this. If you change it, change them too."
            if instance
            else "Programs refer to it by this. Leave it empty to make one from the name."
        )

    def slug_for(self, name: str) -> str:
        return slugify(name)[:SLUG_LENGTH]

    def clean_slug(self) -> str:
        name = self.cleaned_data.get("name", "")
        slug: str = self.cleaned_data["slug"] or self.slug_for(name)
        if name and not slug:
            raise forms.ValidationError("Give a slug: none can be made from this name.")
        return slug
