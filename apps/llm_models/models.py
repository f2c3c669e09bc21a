from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.functions import Coalesce

from apps.core.validation import NAME_LENGTH, name_field, slug_field, validate_one_line
from apps.workspaces.models import NumberedByLock, Removable, Workspace

MOST_PATTERNS = 50


class LlmModel(Removable):
    """A workspace's own model or, with no workspace, a built-in one."""

    entity_type = "llm_model"
    audit_fields = ("slug", "name", "matches")

    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, blank=True, related_name="+")  # type: ignore[assignment]
    slug = slug_field()
    name = name_field()
    matches = models.JSONField(
        default=list,
        blank=True,
        help_text="Patterns for the names that providers report, as in claude-opus-*.",
    )

    class Meta:
        verbose_name = "LLM model"
        constraints = [
            models.UniqueConstraint(
                Coalesce("workspace", 0), "slug", condition=models.Q(deleted_at=None), name="llm_model_slug"
            )
        ]

    def clean(self) -> None:
        if not isinstance(self.matches, list) or len(self.matches) > MOST_PATTERNS:
            raise ValidationError({"matches": f"Give a list of at most {MOST_PATTERNS} patterns."})
        for pattern in self.matches:
            if not (isinstance(pattern, str) and 0 < len(pattern) <= NAME_LENGTH):
                raise ValidationError({"matches": f"A pattern is 1 to {NAME_LENGTH} characters of text."})
            try:
                validate_one_line(pattern)
            except ValidationError as error:
                raise ValidationError({"matches": error}) from None

    @property
    def built_in(self) -> bool:
        return self.workspace_id is None


class UnmatchedName(NumberedByLock):
    """A reported name that resolved to no model, kept so that an admin can add one."""

    name = models.CharField(max_length=NAME_LENGTH)
    first_seen_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="unmatched_name")]

    def __str__(self) -> str:
        return self.name
