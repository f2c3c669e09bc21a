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
MEASURES = ("tokens", "executions")
KEY = ("workspace_id", "day", "grain", *DIMENSIONS, "counts_after")


class DailyUsage(models.Model):
    pk = models.CompositePrimaryKey(*KEY)
    workspace = hot_reference("workspaces.Workspace")
    day = models.DateField()  # in the cursor's timezone
    grain = models.SmallIntegerField()  # an index into GRAINS
    # 0 or blank where the grain leaves it out, and for entries without a model or a step.
    project_id = models.BigIntegerField(default=0)
    workflow_id = models.BigIntegerField(default=0)
    llm_model_id = models.BigIntegerField(default=0)
    step = models.CharField(max_length=NAME_LENGTH, blank=True)
    # That of the newest limit that counts these entries, so that no limit's creation divides a row.
    counts_after = models.BigIntegerField()
    tokens = models.BigIntegerField()
    executions = models.BigIntegerField()

    def __str__(self) -> str:
        return f"Usage on {self.day}"


class Cursor(models.Model):
    """A workspace's days hold exactly its ledger entries up to `last_id`, cut at this timezone's midnights."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, primary_key=True, related_name="usage_cursor")
    timezone = models.CharField(max_length=64, blank=True)  # empty while the days are being cleared
    last_id = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Usage of workspace {self.workspace_id} up to {self.last_id}"
