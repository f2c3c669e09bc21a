"""A workspace's configuration as one document. It has no ids, so it fits any workspace."""

from typing import Annotated, Any, Literal

import msgspec

from apps.core.validation import LARGEST_AMOUNT, SLUG_LENGTH
from apps.engine.commands import Body, Line
from apps.limits.matrix import Kind, Mode, Scope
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


class LimitEntry(Body, kw_only=True, omit_defaults=True):
    name: Name = None
    kind: Kind
    scope: Scope
    subject: Annotated[str, msgspec.Meta(max_length=2 * SLUG_LENGTH + 1)] | None = None
    period: Literal["run", "day", "week", "month"] | None = None
    maximum: Maximum
    warning_percent: Annotated[int, msgspec.Meta(ge=1, le=99)] | None = None
    enabled: bool = True
    mode: Mode = Mode.ENFORCE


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
