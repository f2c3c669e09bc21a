"""The ledger, summed up. Nothing here is the truth: the job can make all of it again."""

from django.db import models

from apps.core.validation import NAME_LENGTH
from apps.limits.matrix import Scope
from apps.workspaces.models import Workspace, hot_reference

PROJECT, WORKFLOW, MODEL, STEP = DIMENSIONS = ("project_id", "workflow_id", "llm_model_id", "step")
DIMENSION_OF = {Scope.PROJECT: PROJECT, Scope.WORKFLOW: WORKFLOW, Scope.MODEL: MODEL}
# Each entry is added once at each grain, so that a question reads no more detail than it needs. Coarsest first.
GRAINS = (
    *((), (MODEL,), (PROJECT,), (STEP,), (PROJECT, MODEL), (PROJECT, WORKFLOW)),
    *((PROJECT, WORKFLOW, MODEL), DIMENSIONS),
)
MEASURES = ("tokens", "executions", "cost", "estimated_cost")
KEY = ("workspace_id", "day", "grain", *DIMENSIONS, "counts_after")

MODEL_NAME = "model_name"  # as it was reported
NAME_DIMENSIONS = (*DIMENSIONS, MODEL_NAME)
NAME_GRAINS = tuple((*kept, MODEL_NAME) for kept in GRAINS if MODEL in kept)
NAME_KEY = ("workspace_id", "day", "grain", *NAME_DIMENSIONS)

BLOCK = 4096  # ledger ids
BLOCK_KEY = ("workspace_id", "scope", "subject_id", "day", "block")
BLOCK_MEASURES = ("tokens", "executions", "cost", "tokens_reversed", "cost_reversed")


class UsageByGrain(models.Model):
    workspace = hot_reference("workspaces.Workspace")
    day = models.DateField()  # in the cursor's timezone
    grain = models.SmallIntegerField()  # an index into GRAINS, or into NAME_GRAINS
    # 0 or blank where the grain leaves it out, and for entries without a model or a step.
    project_id = models.BigIntegerField(default=0)
    workflow_id = models.BigIntegerField(default=0)
    llm_model_id = models.BigIntegerField(default=0)
    step = models.CharField(max_length=NAME_LENGTH, blank=True)

    tokens = models.BigIntegerField()
    executions = models.BigIntegerField()
    cost = models.BigIntegerField()
    estimated_cost = models.BigIntegerField()  # a part of `cost`

    class Meta:
        abstract = True


class DailyUsage(UsageByGrain):
    pk = models.CompositePrimaryKey(*KEY)
    # That of the newest limit that counts these entries, so that no limit's creation divides a row.
    counts_after = models.BigIntegerField()


class ModelNameUsage(UsageByGrain):
    """As `DailyUsage`, divided by the model's reported name. Limits and forecasts never need that much detail."""

    pk = models.CompositePrimaryKey(*NAME_KEY)
    model_name = models.CharField(max_length=NAME_LENGTH, blank=True)


class BlockUsage(models.Model):
    """A subject's usage in a block of the ledger, so that a replay opens only the block in which a limit fills."""

    pk = models.CompositePrimaryKey(*BLOCK_KEY)
    workspace = hot_reference("workspaces.Workspace")
    scope = models.CharField(max_length=16, choices=Scope)
    subject_id = models.BigIntegerField()
    day = models.DateField()
    block = models.BigIntegerField()
    tokens = models.BigIntegerField()
    executions = models.BigIntegerField()
    cost = models.BigIntegerField()
    # What reversals took away, which bounds how far a total can have swung inside the block.
    tokens_reversed = models.BigIntegerField()
    cost_reversed = models.BigIntegerField()


class RunCost(models.Model):
    """Runs in order of what they used. On the runs' own table, every report would pay for these indexes."""

    id = models.BigIntegerField(primary_key=True)  # the run's
    workspace = hot_reference("workspaces.Workspace")
    project_id = models.BigIntegerField()
    workflow_id = models.BigIntegerField()
    created_at = models.DateTimeField()
    cost = models.BigIntegerField()
    tokens = models.BigIntegerField(default=0)

    class Meta:
        indexes = [
            *(
                models.Index(fields=[field, "cost", "created_at"], name=f"run_cost_{field}")
                for field in ("workspace", PROJECT, WORKFLOW)
            ),
            models.Index(fields=[WORKFLOW, "tokens", "created_at"], name="run_tokens_workflow_id"),
        ]

    def __str__(self) -> str:
        return f"Cost of run {self.pk}"


class SilentRun(models.Model):
    """A run that started, and has reported nothing so far."""

    id = models.BigIntegerField(primary_key=True)  # the run's
    workspace = hot_reference("workspaces.Workspace")


class ModelUse(models.Model):
    """The first and last ledger entries in which a run used a model that can be limited."""

    pk = models.CompositePrimaryKey("llm_model_id", "run_id")
    workspace = hot_reference("workspaces.Workspace")
    llm_model_id = models.BigIntegerField()
    run_id = models.BigIntegerField()
    first_id = models.BigIntegerField()
    last_id = models.BigIntegerField()


class Cursor(models.Model):
    """A workspace's days hold exactly its ledger entries up to `last_id`, cut at this timezone's midnights."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, primary_key=True, related_name="usage_cursor")
    timezone = models.CharField(max_length=64, blank=True)  # empty while the days are being cleared
    last_id = models.BigIntegerField(default=0)
    # Entries up to this one were summed before an upgrade, and are not yet in `ModelNameUsage`. 0 once all are.
    unnamed_to = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Usage of workspace {self.workspace_id} up to {self.last_id}"
