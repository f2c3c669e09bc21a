"""A workspace's configuration as one document. It has no ids, so it fits any workspace."""

from typing import Annotated, Any, Literal

import msgspec
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.core.api.json import Body
from apps.core.validation import LARGEST_AMOUNT, SLUG_LENGTH
from apps.engine.commands import Line
from apps.limits.matrix import NAMED_PERIODS, Kind, Scope
from apps.limits.models import EDITABLE_FIELDS, SUBJECT_PATH_LENGTH, Limit
from apps.llm_models.models import MOST_PATTERNS
from apps.policies.definitions import Definition
from apps.policies.restarts import Restart

Slug = Annotated[str, msgspec.Meta(max_length=SLUG_LENGTH)]
Name = Annotated[Line | None, msgspec.Meta(description="If left out, it keeps the name that it has.")]
Maximum = Annotated[
    Annotated[int, msgspec.Meta(ge=0, le=LARGEST_AMOUNT)] | str,
    msgspec.Meta(description='A number, or text such as "20M". A cost is text, in USD: "250.00".'),
]


class WorkflowEntry(Body, kw_only=True):
    slug: Slug
    name: Name = None
    supervisor: bool = False


class ProjectEntry(Body, kw_only=True):
    slug: Slug
    name: Name = None
    workflows: list[WorkflowEntry] | None = None


class ModelEntry(Body, kw_only=True):
    slug: Slug
    name: Name = None
    matches: Annotated[list[Line], msgspec.Meta(max_length=MOST_PATTERNS)] = []


def _type_of(field: Any) -> Any:
    """The type, with its bounds, that a model field has in the document."""
    if isinstance(field.default, models.Choices):
        return type(field.default)
    if field.choices:
        return Literal[tuple(value for value, _ in field.choices)]
    if isinstance(field, models.IntegerField):
        least = max(each.limit_value for each in field.validators if isinstance(each, MinValueValidator))
        most = min(each.limit_value for each in field.validators if isinstance(each, MaxValueValidator))
        return Annotated[int, msgspec.Meta(ge=least, le=most)]
    if isinstance(field, models.CharField | models.TextField):
        return Annotated[str, msgspec.Meta(max_length=field.max_length)]
    return {"BooleanField": bool}[field.get_internal_type()]


class _LimitBase(Body, kw_only=True, omit_defaults=True):
    # These are written otherwise than they are stored. The rest come from the model.
    name: Name = None
    kind: Kind
    scope: Scope
    subject: Annotated[str, msgspec.Meta(max_length=SUBJECT_PATH_LENGTH)] | None = None
    period: Literal[NAMED_PERIODS] | None = None  # type: ignore[valid-type]
    maximum: Maximum


_from_model = [
    (field.name, _type_of(field) | None if field.null else _type_of(field), field.get_default())
    for field in Limit._meta.fields
    if field.name in EDITABLE_FIELDS and field.name not in _LimitBase.__struct_fields__
]
LimitEntry: Any = msgspec.defstruct("LimitEntry", _from_model, bases=(_LimitBase,), kw_only=True)


class PolicyEntry(Definition, kw_only=True):
    slug: Slug


class Config(Body, kw_only=True, omit_defaults=True):
    """A list that is left out is not managed by the document: nothing of that kind is pruned."""

    partial: Annotated[bool, msgspec.Meta(description="The key that exported this saw only a part.")] = False
    projects: list[ProjectEntry] | None = None
    models: list[ModelEntry] | None = None
    limits: list[LimitEntry] | None = None
    policies: list[PolicyEntry] | None = None


class ConfigChange(msgspec.Struct):
    action: Literal["create", "change", "remove"]
    type: Literal["project", "workflow", "model", "limit", "policy"]
    key: Annotated[str, msgspec.Meta(description='Names it, as in "core/review" or "project core tokens per day".')]
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    restarts: list[Restart] = []
    warnings: Annotated[list[str], msgspec.Meta(description="What it does that you may not expect.")] = []


class ConfigDifference(msgspec.Struct):
    applied: bool
    changes: list[ConfigChange]
