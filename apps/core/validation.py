"""The checks that every door applies before a service saves."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.validators import RegexValidator
from django.db import models

from apps.core.errors import Invalid

M = TypeVar("M", bound=models.Model)

LARGEST_AMOUNT = 2**53 - 1  # what a JSON number holds exactly in every language
NAME_LENGTH = 200
SLUG_LENGTH = 100
SLUG_PATTERN = r"[a-z0-9][a-z0-9._-]*"

validate_slug = RegexValidator(
    rf"\A{SLUG_PATTERN}\Z",
    "Use lower-case letters, digits, '.', '_' and '-', beginning with a letter or digit.",
)
validate_one_line = RegexValidator(
    r"[\x00-\x1f\x7f\ud800-\udfff]", "Use one line of text, without control characters.", inverse_match=True
)


def slug_field() -> "models.CharField[str, str]":
    return models.CharField(max_length=SLUG_LENGTH, validators=[validate_slug])


def name_field() -> "models.CharField[str, str]":
    return models.CharField(max_length=NAME_LENGTH, validators=[validate_one_line])


def check(instance: models.Model, *, unchecked: Collection[str] = ()) -> None:
    """Raises the model's first complaint. Services check uniqueness themselves, to say what it clashes with."""
    # Each would cost a query to learn that a row exists which the service has just found.
    references = [field for field in instance._meta.fields if field.is_relation and getattr(instance, field.attname)]
    found = [field.name for field in references if field.name == "workspace" or field.is_cached(instance)]  # type: ignore[attr-defined]
    try:
        instance.full_clean([*found, *unchecked], validate_unique=False, validate_constraints=False)
    except ValidationError as error:
        attr, problems = next(iter(error.error_dict.items()))
        detail = " ".join(message for problem in problems for message in problem.messages)
        raise Invalid(detail, attr=None if attr == NON_FIELD_ERRORS else attr, code=problems[0].code) from None


def validate_and_save(instance: M) -> M:
    check(instance)
    instance.save()
    return instance


def apply_changes(instance: models.Model, changes: Mapping[str, Any], editable: Collection[str]) -> set[str]:
    """Sets the values that differ, and returns their names."""
    changed = {name for name, value in changes.items() if getattr(instance, name) != value}
    if fixed := sorted(changed.difference(editable)):
        raise Invalid(f"The {fixed[0].replace('_', ' ')} cannot be changed.", attr=fixed[0], code="fixed")
    for name in changed:
        setattr(instance, name, changes[name])
    return changed
