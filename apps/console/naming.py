from collections.abc import Callable
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils.text import slugify

from apps.core.slugs import numbered_if_taken
from apps.core.validation import NAME_LENGTH, SLUG_LENGTH


class NamedForm(forms.Form):
    """A name for people and a slug for programs. A new thing may leave its slug to `with_slug`."""

    name = forms.CharField(max_length=NAME_LENGTH)
    slug = forms.CharField(max_length=SLUG_LENGTH)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        slug = self.fields["slug"]
        slug.required = "slug" in self.initial
        slug.help_text = (
            "Programs refer to it by this. If you change it, change them too."
            if slug.required
            else "Programs refer to it by this. Leave it empty to make one from the name."
        )


def with_slug(
    values: dict[str, Any], existing: QuerySet[Any], fallback: str, convert: Callable[[str], str] = slugify
) -> dict[str, Any]:
    """A form's values, with a slug made from the name if none was typed. A non-Latin name gets the `fallback`."""
    # A name that is already in use keeps its slug, so that the duplicate is refused rather than numbered.
    taken = existing.exclude(name=values["name"]).values_list("slug", flat=True)
    slug = values["slug"] or numbered_if_taken(convert(values["name"])[:SLUG_LENGTH] or fallback, taken)
    return values | {"slug": slug}
