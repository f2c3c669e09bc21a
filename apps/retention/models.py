"""How far pruning has got, so that it never reads the same history twice."""

from django.db import models

from apps.workspaces.models import hot_reference


class Progress(models.Model):
    """Every row of this kind up to `last_id` has been pruned, kept for good, or noted as a straggler."""

    workspace = hot_reference("workspaces.Workspace")
    kind = models.CharField(max_length=32)
    last_id = models.BigIntegerField()

    class Meta:
        verbose_name_plural = "progress"
        constraints = [models.UniqueConstraint(fields=["workspace", "kind"], name="one_progress")]


class Straggler(models.Model):
    """A run or decision that was old enough, but still open or only lately ended."""

    id = models.BigIntegerField(primary_key=True)  # its own, from the workspace's lock
    workspace = hot_reference("workspaces.Workspace")
    kind = models.CharField(max_length=32)
    due_at = models.DateTimeField()  # when to look at it again

    class Meta:
        indexes = [models.Index(fields=["workspace", "kind", "due_at"], name="straggler_due")]
