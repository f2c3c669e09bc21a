from datetime import UTC
from functools import reduce
from operator import or_
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from apps.core import clock
from apps.core.money import LARGEST_COST
from apps.core.validation import LARGEST_AMOUNT, NAME_LENGTH, SLUG_LENGTH, validate_one_line
from apps.limits.matrix import CALENDAR_PERIODS, MATRIX, Kind, Mode, Period, Scope
from apps.limits.rules import Spend, amount, figure, in_api, largest
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces.models import NumberedByLock, WorkspaceOwned, hot_reference

SUBJECT_FIELDS = {Scope.PROJECT: "project", Scope.WORKFLOW: "workflow", Scope.MODEL: "llm_model"}
SUBJECT_PATH_LENGTH = 2 * SLUG_LENGTH + 1  # "project/workflow"
WARNING_RANGE = (1, 99)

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
_MAXIMUM_FITS_KIND = Q(maximum__range=(0, LARGEST_AMOUNT)) | Q(kind=Kind.COST.value, maximum__range=(0, LARGEST_COST))
_WARNING_FITS_PERIOD = Q(warning_percent=None) | Q(
    warning_percent__range=WARNING_RANGE, period__in=[period.value for period in CALENDAR_PERIODS]
)


class Limit(WorkspaceOwned):
    """Holds no usage, so saving one can never disturb a count.

    The API, the page, the admin, the YAML document and the audit trail take their fields from here.
    """

    entity_type = "usage_limit"
    dollar_values = ("maximum",)

    name = models.CharField("limit name", max_length=NAME_LENGTH, validators=[validate_one_line])
    kind = models.CharField(max_length=16, choices=Kind)
    scope = models.CharField(max_length=16, choices=Scope)
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True, related_name="limits")
    workflow = models.ForeignKey(Workflow, models.PROTECT, null=True, blank=True, related_name="limits")
    llm_model = models.ForeignKey(LlmModel, models.PROTECT, null=True, blank=True, related_name="limits")
    period = models.CharField(max_length=16, choices=Period, blank=True)
    # A cost is in nano-dollars.
    maximum = models.BigIntegerField(validators=[MinValueValidator(0)], help_text="Without temporary increases.")
    warning_percent = models.SmallIntegerField(
        "warning at usage (%)",
        null=True,
        blank=True,
        validators=[MinValueValidator(WARNING_RANGE[0]), MaxValueValidator(WARNING_RANGE[1])],
    )
    enabled = models.BooleanField(default=True)
    mode = models.CharField(max_length=16, choices=Mode, default=Mode.ENFORCE)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    # The workspace's last id when this was created. Only what came later counts.
    counts_after = models.BigIntegerField(editable=False)

    class Meta:
        verbose_name = "usage limit"
        constraints = [
            models.CheckConstraint(condition=_IN_MATRIX, name="limit_in_matrix"),
            models.CheckConstraint(condition=_SUBJECT_FITS_SCOPE, name="limit_subject_fits_scope"),
            models.CheckConstraint(condition=_WARNING_FITS_PERIOD, name="limit_warning_fits_period"),
            models.CheckConstraint(condition=_MAXIMUM_FITS_KIND, name="limit_maximum"),
            models.UniqueConstraint(
                "workspace",
                "kind",
                "scope",
                "period",
                Coalesce("project", "workflow", "llm_model", 0, output_field=models.BigIntegerField()),
                name="one_limit_per_subject_kind_and_period",
            ),
        ]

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
        if isinstance(self.maximum, int) and self.maximum > largest(self.kind):
            raise ValidationError({"maximum": f"The most allowed is {figure(self.kind, largest(self.kind))}."})

    @property
    def subject(self) -> Project | Workflow | LlmModel | None:
        return self.project or self.workflow or self.llm_model

    @property
    def audit_project_id(self) -> int | None:
        return self.workflow.project_id if self.workflow else self.project_id

    def public_values(self, subject_path: str | None) -> dict[str, Any]:
        """Each of `PUBLIC_FIELDS`, as the API writes it."""
        written = {"subject": subject_path, "period": self.period or None, "maximum": in_api(self.kind, self.maximum)}
        return {name: written[name] if name in written else getattr(self, name) for name in PUBLIC_FIELDS}

    def audit_values(self) -> dict[str, Any]:
        subject = self.subject
        return self.public_values(subject.path if isinstance(subject, Workflow) else getattr(subject, "slug", None))


# These say what a limit counts, and never change. `subject` stands for whichever of `SUBJECT_FIELDS` is set.
FIXED_FIELDS = ("kind", "scope", "subject", "period")
EDITABLE_FIELDS = tuple(
    field.name
    for field in Limit._meta.fields
    if field.editable and not (field.primary_key or field.is_relation or field.name in FIXED_FIELDS)
)
PUBLIC_FIELDS = tuple(dict.fromkeys(("name", *FIXED_FIELDS, *EDITABLE_FIELDS)))


class Increase(WorkspaceOwned):
    """More room in a limit for a while, or a request for it. It counts while it is granted and `until` is ahead."""

    entity_type = "limit_increase"
    dollar_values = ("amount",)

    class Status(models.TextChoices):
        REQUESTED = "requested", "Requested"
        GRANTED = "granted", "Granted"
        DECLINED = "declined", "Declined"
        WITHDRAWN = "withdrawn", "Withdrawn"
        ENDED = "ended", "Ended early"
        LAPSED = "lapsed", "Lapsed"

    OPEN = (Status.REQUESTED, Status.GRANTED)

    limit = models.ForeignKey(Limit, models.PROTECT, related_name="increases")
    amount = models.BigIntegerField(validators=[MinValueValidator(1, "Add more than nothing.")])
    until = models.DateTimeField()
    reason = models.CharField(max_length=1000, blank=True, validators=[validate_one_line])
    status = models.CharField(max_length=16, choices=Status)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    # Names and a plain id, which outlive the people. Nobody requested one that an admin simply added.
    requested_by = models.CharField(max_length=2 * NAME_LENGTH, blank=True)
    requester_id = models.BigIntegerField(null=True, blank=True)
    answered_by = models.CharField(max_length=2 * NAME_LENGTH, blank=True)
    note = models.CharField(max_length=1000, blank=True, validators=[validate_one_line])

    class Meta:
        verbose_name = "temporary increase"
        indexes = [models.Index(fields=["status", "until"], name="increase_due")]

    def __str__(self) -> str:
        return f"{amount(Kind(self.limit.kind), self.amount)} more for {self.limit.name[:150]}"

    @property
    def current_status(self) -> "Increase.Status":
        """It lapses at its instant. The row says so a moment later."""
        lapsed = self.status in self.OPEN and self.until <= clock.now()
        return self.Status.LAPSED if lapsed else self.Status(self.status)

    @property
    def audit_project_id(self) -> int | None:
        return self.limit.audit_project_id

    def audit_values(self) -> dict[str, Any]:
        return {
            "limit": self.limit.name,
            "amount": in_api(self.limit.kind, self.amount),
            "until": self.until.astimezone(UTC).isoformat(),
            "reason": self.reason,
            "status": self.status,
            "requested_by": self.requested_by or None,
            "answered_by": self.answered_by or None,
            "note": self.note,
        }


class Overshoot(NumberedByLock):
    """A report or a start that counted past a maximum. It names things by value, so that it outlives them.

    One whose `excess` is 0 stayed under the maximum, but took room that calls under way had reserved.
    """

    # Entries with the same key share the row of the first: see `runs.enforcement.overshoots`.
    key = models.CharField(max_length=100, unique=True)
    project = hot_reference("projects.Project")  # the run's
    at = models.DateTimeField()

    # The limit as it stood. Its amounts are in its own unit.
    limit_id = models.BigIntegerField()
    limit_name = models.CharField("limit", max_length=NAME_LENGTH)
    kind = models.CharField(max_length=16, choices=Kind)
    period = models.CharField(max_length=16, choices=Period)
    mode = models.CharField(max_length=16, choices=Mode)
    window = models.CharField(max_length=10, blank=True)  # its first day
    maximum = models.BigIntegerField()
    used = models.BigIntegerField()
    # The part of the row's entries that lay above the maximum.
    excess = models.BigIntegerField()
    entries = models.BigIntegerField(default=1)

    # The first of those entries.
    entry_id = models.BigIntegerField()
    run_id = models.BigIntegerField()
    run_external_id = models.CharField("run", max_length=128)
    report_id = models.CharField(max_length=128, blank=True)
    model_name = models.CharField(max_length=NAME_LENGTH, blank=True)
    is_estimate = models.BooleanField(default=False)
    tokens = models.BigIntegerField()
    cost = models.BigIntegerField()

    # Its call, which retention removes.
    call_id = models.BigIntegerField(null=True)
    reserved = models.BigIntegerField(null=True)
    server_tools = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "at"], name="overshoot_time"),
            models.Index(fields=["limit_id", "entry_id"], name="overshoot_limit"),
        ]

    def __str__(self) -> str:
        return f"Overshoot of {self.limit_name}"

    @property
    def amount(self) -> int:
        """What the first entry counted, in the limit's unit."""
        return 1 if self.kind == Kind.EXECUTIONS else Spend(self.tokens, self.cost).of(Kind(self.kind))

    @property
    def unreserved(self) -> int:
        return max(self.amount - (self.reserved or 0), 0)


class OvershootBackfill(models.Model):
    """The workspace's ledger up to `last_id` is older than the recording of overshoots, and has yet to be read."""

    workspace = models.OneToOneField("workspaces.Workspace", models.PROTECT, primary_key=True, related_name="+")
    last_id = models.BigIntegerField()


class Refusal(NumberedByLock):
    """The calls that a limit refused in one window while it was not full."""

    limit_id = models.BigIntegerField()  # the limit may since have been removed
    resets_at = models.DateTimeField()
    first_at = models.DateTimeField()
    calls = models.BigIntegerField()
    # The most that was left at any of them.
    room = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["limit_id", "resets_at"], name="one_refusal_per_window")]
