from django.db import models

from apps.workspaces.models import NumberedByLock, hot_reference


class Total(models.Model):
    """What is settled in a calendar counter, or held in a counter with no window."""

    key = models.CharField(max_length=80, primary_key=True)
    workspace = hot_reference("workspaces.Workspace")
    value = models.BigIntegerField()
    # The end of its window, if it has one.
    ends_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["workspace"], name="total_workspace")]

    def __str__(self) -> str:
        return self.key


def running_sum() -> "models.CharField[str, str]":
    """In digits, because 1,025 of the largest amounts would overflow a database's integer."""
    return models.CharField(max_length=40, default="0")


class RollingTotal(NumberedByLock):
    """Where one group of one rolling counter stands."""

    counter_id = models.BigIntegerField()
    group_key = models.CharField(max_length=32)
    group_json = models.TextField()
    held = running_sum()
    ever_settled = running_sum()
    last_settled_at = models.BigIntegerField(default=0)  # in microseconds, like Settlement.at
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["counter_id", "group_key"], name="tally_group")]
        indexes = [
            models.Index(fields=["counter_id", "id"], name="tally_counter"),
            models.Index(fields=["counter_id", "changed_at", "id"], name="tally_changed"),
        ]

    def __str__(self) -> str:
        return self.group_json


class Settlement(NumberedByLock):
    """An amount that was settled in a rolling counter."""

    total = hot_reference("counters.RollingTotal")
    source_id = models.BigIntegerField()  # of the row that it came from, such as a decision
    at = models.BigIntegerField()  # microseconds since 1970
    amount = models.BigIntegerField()
    settled_before = running_sum()

    class Meta:
        indexes = [models.Index(fields=["total", "at", "id"], name="settlement_window")]

    def __str__(self) -> str:
        return f"{self.amount:,} settled"
