from functools import reduce
from operator import or_
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from apps.core import clock
from apps.core.validation import LARGEST_AMOUNT, name_field
from apps.limits.matrix import CALENDAR_PERIODS, MATRIX, Kind, Mode, Period, Scope
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces.models import WorkspaceOwned, hot_reference

SUBJECT_FIELDS = {Scope.PROJECT: "project", Scope.WORKFLOW: "workflow", Scope.MODEL: "llm_model"}

_IN_MATRIX = reduce(
    or_,
    (
        Q(kind=kind.value, scope=scope.value, period__in=[period.value for period in periods])
        for kind, scopes in MATRIX.items()
        for scope, periods in scopes.items()
    ),
)
_SUBJECT_FITS_SCOPE = reduce(
    or_,
    (
        Q(
            scope=scope.value,
            **{f"{field}__isnull": owner != scope for owner, field in SUBJECT_FIELDS.items()},
        )
        for scope in Scope
    ),
)
_WARNING_FITS_PERIOD = Q(warning_percent=None) | Q(
    warning_percent__range=(1, 99), period__in=[period.value for period in CALENDAR_PERIODS]
)


class Limit(WorkspaceOwned):
    """Holds no usage, so saving one can never disturb a count."""

    entity_type = "usage_limit"

    name = name_field()
    kind = models.CharField(max_length=16, choices=Kind)
    scope = models.CharField(max_length=16, choices=Scope)
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True, related_name="limits")
    workflow = models.ForeignKey(Workflow, models.PROTECT, null=True, blank=True, related_name="limits")
    llm_model = models.ForeignKey(LlmModel, models.PROTECT, null=True, blank=True, related_name="limits")
    period = models.CharField(max_length=16, choices=Period, blank=True)
    maximum = models.BigIntegerField(validators=[MinValueValidator(0), MaxValueValidator(LARGEST_AMOUNT)])
    warning_percent = models.SmallIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(99)]
    )
    enabled = models.BooleanField(default=True)
    mode = models.CharField(max_length=16, choices=Mode, default=Mode.ENFORCE)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    # The workspace's last id when this was created. Only what came later counts.
    counts_after = models.BigIntegerField(editable=False)
    # Goes up with each edit, so that a form can tell that someone else saved first.
    revision = models.PositiveIntegerField(default=1, editable=False)

    class Meta:
        verbose_name = "usage limit"
        constraints = [
            models.CheckConstraint(condition=_IN_MATRIX, name="limit_in_matrix"),
            models.CheckConstraint(condition=_SUBJECT_FITS_SCOPE, name="limit_subject_fits_scope"),
            models.CheckConstraint(condition=_WARNING_FITS_PERIOD, name="limit_warning_fits_period"),
            models.CheckConstraint(condition=Q(maximum__range=(0, LARGEST_AMOUNT)), name="limit_maximum"),
            models.UniqueConstraint(
                "workspace",
                "kind",
                "scope",
                "period",
                Coalesce("project", "workflow", "llm_model", 0, output_field=models.BigIntegerField()),
                name="one_limit_per_subject_kind_and_period",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.kind not in Kind.values or self.scope not in Scope.values:
            return  # the fields have said so
        what = f"A limit on {Kind(self.kind).label.lower()}"
        scopes = MATRIX[Kind(self.kind)]
        if self.scope not in scopes:
            raise ValidationError({"scope": f"{what} applies to a {' or '.join(scopes)}."})
        periods = scopes[Scope(self.scope)]
        if self.period not in periods:
            allowed = f"the period {' or '.join(periods)}" if all(periods) else "no period"
            raise ValidationError({"period": f"{what} for a {self.scope} takes {allowed}."})
        if self.warning_percent is not None and self.period not in CALENDAR_PERIODS:
            raise ValidationError({"warning_percent": "Only a limit per day, week or month has a warning."})

    @property
    def subject(self) -> Project | Workflow | LlmModel | None:
        return self.project or self.workflow or self.llm_model

    @property
    def audit_project_id(self) -> int | None:
        return self.workflow.project_id if self.workflow else self.project_id

    def audit_values(self) -> dict[str, Any]:
        subject = self.subject
        return {
            "name": self.name,
            "kind": self.kind,
            "scope": self.scope,
            "subject": subject.path if isinstance(subject, Workflow) else subject and subject.slug,
            "period": self.period or None,
            "maximum": self.maximum,
            "warning_percent": self.warning_percent,
            "enabled": self.enabled,
            "mode": self.mode,
        }


class Total(models.Model):
    """A running total. The ledger and the runs can rebuild every one; `totals.py` names the keys."""

    key = models.CharField(max_length=80, primary_key=True)
    workspace = hot_reference("workspaces.Workspace")
    value = models.BigIntegerField()
    # The end of its window, if it has one.
    ends_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["workspace"], name="total_workspace")]

    def __str__(self) -> str:
        return self.key
