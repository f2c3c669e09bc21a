"""Runs and the ledger. Ids come from the workspace's lock, so they give the order of arrival."""

from typing import Any

from django.db import models
from django.db.models import Q

from apps.core import money
from apps.core.clock import Step
from apps.core.validation import NAME_LENGTH
from apps.prices.rules import Estimated
from apps.workspaces.models import NumberedByLock, WorkspaceOwned, hot_reference

# More than any one call costs. The few entries beyond it are indexed, so that their sum can be kept in bounds.
OUTSIZE_COST = 1000 * money.DOLLAR


class RunStatus(models.TextChoices):
    RUNNING = "running", "Running"
    ON_HOLD = "on_hold", "On Hold"
    STOPPING = "stopping", "Stopping"
    COMPLETED = "completed", "Completed"
    FAILED = "failed", "Failed"
    SKIPPED = "skipped", "Skipped"
    CANCELLED = "cancelled", "Cancelled"


class Reason(models.TextChoices):
    LIMIT_FULL = "limit_full", "A limit was full"
    PARALLEL_LIMIT = "parallel_limit", "The project has no free slot"
    PLAN_LIMIT = "plan_limit", "The plan has no free slot"
    QUEUE_FULL = "queue_full", "The queue was full"
    CHECK_FAILED = "check_failed", "Limits could not be checked"
    STOPPED_BY_LIMIT = "stopped_by_limit", "Stopped by a limit"
    STOPPED_BY_USER = "stopped_by_user", "Stopped by a person"
    LEASE_EXPIRED = "lease_expired", "The lease ran out"
    REPORTED_FAILURE = "reported_failure", "The runner reported a failure"
    WITHDRAWN = "withdrawn", "Withdrawn"


class Run(NumberedByLock):
    project = hot_reference("projects.Project")
    workflow = hot_reference("workflows.Workflow")
    external_id = models.CharField("id", max_length=128)
    runner = models.CharField(max_length=NAME_LENGTH, blank=True)
    # As the workflow was at the trigger, so that a later change cannot unbalance the slots.
    supervisor = models.BooleanField(default=False)
    lease_seconds = models.IntegerField()
    payload_bytes = models.IntegerField(default=0)
    created_at = models.DateTimeField()

    status = models.CharField(max_length=16, choices=RunStatus)
    reason = models.CharField(max_length=24, choices=Reason, null=True)  # noqa: DJ001 - for the partial index
    message = models.TextField(blank=True)
    limits = models.JSONField(null=True)
    monitored = models.JSONField(null=True)
    tokens = models.BigIntegerField(default=0)
    reserved = models.BigIntegerField(default=0)
    # Here and below, a cost is in nano-dollars.
    cost = models.BigIntegerField(default=0)
    reserved_cost = models.BigIntegerField(default=0)
    open_reservations = models.IntegerField(default=0)
    unchecked = models.BooleanField(default=False)
    revived = models.BooleanField(default=False)
    # The id of the ledger entry that counted its execution.
    start_position = models.BigIntegerField(null=True)
    started_at = models.DateTimeField(null=True)
    stopped_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    # The end of the lease while Running or attended On Hold, and the stop deadline while Stopping.
    due_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "external_id"], name="run_external_id")]
        indexes = [
            models.Index(fields=["workspace", "status", "id"], name="run_workspace_status"),
            models.Index(fields=["project", "status", "id"], name="run_project_status"),
            models.Index(fields=["workflow", "id"], name="run_workflow"),
            models.Index(fields=["workspace", "reason", "id"], condition=Q(reason__isnull=False), name="run_reason"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(
                fields=["workspace", "id"],
                condition=Q(unchecked=True) | Q(revived=True) | Q(supervisor=True),
                name="run_unusual",
            ),
        ]

    def __str__(self) -> str:
        return self.external_id


class Payload(models.Model):
    """The trigger's JSON as it was sent. PostgreSQL's jsonb would reorder its keys and refuse \\u0000."""

    id = models.BigIntegerField(primary_key=True)  # the run's
    workspace = hot_reference("workspaces.Workspace")
    text = models.TextField()

    def __str__(self) -> str:
        return f"Payload of run {self.pk}"


class Call(NumberedByLock):
    """An LLM call that was given the go-ahead. Its estimate is reserved for as long as it has a `due_at`."""

    run = hot_reference("runs.Run", related_name="calls")
    external_id = models.CharField("id", max_length=128)
    model_name = models.CharField(max_length=NAME_LENGTH)
    llm_model = hot_reference("llm_models.LlmModel", null=True)
    estimate = models.BigIntegerField(null=True)
    # As it asked for them, or null if it gave only a total. The estimate is the input and the output that it got.
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    min_output_tokens = models.BigIntegerField(null=True)
    # The provider runs tools for it, which have no bound, so the estimate holds only an allowance for them.
    server_tools = models.BooleanField(default=False)
    terms = models.JSONField(null=True)
    cost = models.BigIntegerField(default=0)
    cost_estimated = models.CharField(max_length=16, choices=Estimated, null=True)  # noqa: DJ001 - as in the ledger
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "external_id"], name="call_external_id")]
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="call_due")]

    def __str__(self) -> str:
        return self.external_id

    @property
    def reserved_output(self) -> int | None:
        return None if self.input_tokens is None else (self.estimate or 0) - self.input_tokens


class LedgerEntry(NumberedByLock):
    """Never deleted. A mistake is undone by an entry with the opposite amounts.

    Only `counted_at` ever changes, when a wrong clock is corrected.
    """

    class Kind(models.TextChoices):
        EXECUTION = "execution", "Run started"
        REPORT = "report", "Reported"
        ESTIMATE = "estimate", "Counted at its estimate"
        CORRECTION = "correction", "Estimate taken back"
        VOID = "void", "Voided"

    project = hot_reference("projects.Project")
    workflow = hot_reference("workflows.Workflow")
    run = hot_reference("runs.Run", related_name="entries")
    kind = models.CharField(max_length=16, choices=Kind)
    recorded_at = models.DateTimeField()
    # When and in what order it counts: its own time and id, or those of the entry that it undoes or replaces.
    counted_at = models.DateTimeField()
    position = models.BigIntegerField()
    report_id = models.CharField(max_length=128, null=True)  # noqa: DJ001 - for the partial index
    model_name = models.CharField(max_length=NAME_LENGTH, blank=True)
    llm_model = hot_reference("llm_models.LlmModel", null=True)
    step = models.CharField(max_length=NAME_LENGTH, blank=True)
    tokens = models.BigIntegerField(default=0)
    # Null where only a total was reported. The cache figures are parts of the input.
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    # As it was priced when it was recorded. A later change of price leaves it alone.
    cost = models.BigIntegerField(default=0)
    cost_estimated = models.CharField(max_length=16, choices=Estimated, null=True)  # noqa: DJ001 - null if exact
    # What else decided the cost, such as the service tier or the searches; and any output limit that cut it short.
    details = models.JSONField(null=True)

    TOKEN_AMOUNTS = ("tokens", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    AMOUNTS = (*TOKEN_AMOUNTS, "cost")

    class Meta:
        verbose_name_plural = "ledger entries"
        constraints = [
            models.UniqueConstraint(
                fields=["run", "report_id", "kind"],
                condition=Q(report_id__isnull=False),
                name="ledger_report",
            )
        ]
        indexes = [
            models.Index(fields=["workspace", "counted_at"], name="ledger_counted"),
            models.Index(fields=["workspace", "counted_at"], condition=Q(kind="estimate"), name="ledger_estimate"),
            models.Index(
                fields=["workspace", "cost_estimated", "counted_at"],
                condition=Q(cost_estimated__isnull=False),
                name="ledger_inexact",
            ),
            models.Index(
                fields=["workspace", "model_name"],
                condition=Q(cost_estimated=Estimated.NO_PRICE.value),
                name="ledger_unpriced",
            ),
            models.Index(
                fields=["workspace", "cost"],
                condition=Q(cost__gt=OUTSIZE_COST) | Q(cost__lt=-OUTSIZE_COST),
                name="ledger_outsize",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.tokens:,} tokens"


class Intervention(NumberedByLock):
    """A limit refused, held or stopped a run, or would have in monitor mode."""

    class Effect(models.TextChoices):
        SKIPPED = "skipped"
        HELD = "held"
        STOPPED = "stopped"
        MONITORED = "monitored"

    run = hot_reference("runs.Run")
    limit_id = models.BigIntegerField()  # the limit may since have been removed
    effect = models.CharField(max_length=16, choices=Effect)
    at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["limit_id", "id"], name="intervention_limit")]

    def __str__(self) -> str:
        return self.get_effect_display()


class VoidedReport(WorkspaceOwned):
    """Why a report was voided. The reversing entry itself is in the ledger."""

    entity_type = "voided_report"
    dollar_values = ("cost",)

    project = models.ForeignKey("projects.Project", models.PROTECT, related_name="+")
    run_external_id = models.CharField(max_length=128)
    report_id = models.CharField(max_length=128)
    tokens = models.BigIntegerField()
    cost = models.BigIntegerField(default=0)
    reason = models.CharField(max_length=1000)

    def __str__(self) -> str:
        return f"Report {self.report_id} of run {self.run_external_id}"

    @property
    def audit_project_id(self) -> int:
        return self.project_id

    def audit_values(self) -> dict[str, Any]:
        return {
            "run": self.run_external_id,
            "report": self.report_id,
            "tokens": self.tokens,
            "cost": money.as_decimal(self.cost),
            "reason": self.reason,
        }


class BacklogCursor(models.Model):
    """How far a workspace's runs have been looked at, while it has a backlog: see `enforcement.consequences`."""

    workspace = models.OneToOneField("workspaces.Workspace", models.PROTECT, primary_key=True, related_name="+")
    running_after = models.BigIntegerField(default=0)
    waiting_after = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Backlog of workspace {self.workspace_id}"


class LastSweep(models.Model):
    """When the sweep last ran anywhere. One row; a gap in it means that Runcap was down."""

    at = models.DateTimeField()
    # The latest large gaps and steps back that have not been undone, each as the time before and the time after.
    steps = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"Last sweep at {self.at}"


class PendingClockStep(models.Model):
    """Downtime or a step of the clock that a workspace's deadlines and usage have yet to follow."""

    workspace = hot_reference("workspaces.Workspace")
    before = models.DateTimeField()
    after = models.DateTimeField()
    undone_before = models.DateTimeField(null=True)
    undone_after = models.DateTimeField(null=True)
    # The runs up to this one have followed it.
    last_run_id = models.BigIntegerField(default=0)

    class Meta:
        indexes = [models.Index(fields=["workspace", "id"], name="clock_step_workspace")]

    def __str__(self) -> str:
        return f"Step from {self.before} to {self.after}"

    @classmethod
    def of(cls, workspace_id: int, step: Step) -> "PendingClockStep":
        row = cls(workspace_id=workspace_id, before=step.before, after=step.after)
        if step.undoes:
            row.undone_before, row.undone_after, _ = step.undoes
        return row

    @property
    def step(self) -> Step:
        undone = Step(self.undone_before, self.undone_after) if self.undone_before and self.undone_after else None
        return Step(self.before, self.after, undone)
