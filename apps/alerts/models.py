"""When to alert, whom, and the record of doing so."""

from typing import Any, cast

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from apps.core import clock
from apps.core.validation import name_field
from apps.events.models import URL_LENGTH, Outgoing, Receiver
from apps.limits.models import Limit
from apps.projects.models import Project
from apps.workspaces.models import Removable, WorkspaceOwned, hot_reference


class Threshold(WorkspaceOwned):
    """A percentage to alert at, besides a limit's own warning and its maximum."""

    entity_type = "alert_threshold"

    # With none, it holds for every limit per day, week or month.
    limit = models.ForeignKey(Limit, models.DO_NOTHING, null=True, blank=True, related_name="+")
    percent = models.SmallIntegerField(validators=[MinValueValidator(1), MaxValueValidator(99)])

    class Meta:
        verbose_name = "alert threshold"
        constraints = [
            models.UniqueConstraint(
                "workspace",
                "percent",
                Coalesce("limit", 0, output_field=models.BigIntegerField()),
                name="one_threshold",
            )
        ]

    def __str__(self) -> str:
        return f"{self.percent}% of {self.limit.name[:180] if self.limit else 'every limit'}"

    @property
    def audit_project_id(self) -> int | None:
        return self.limit.audit_project_id if self.limit else None

    def audit_values(self) -> dict[str, Any]:
        return {"limit": self.limit_id, "percent": self.percent}


class Recipient(Removable, Receiver):
    class Channel(models.TextChoices):
        EMAIL = "email", "Email"
        SLACK = "slack", "Slack"

    entity_type = "alert_recipient"
    # Whoever has a Slack URL can post to its channel.
    unaudited_fields = ("address", "paused_until")

    name = name_field()
    channel = models.CharField(max_length=16, choices=Channel, default=Channel.EMAIL)
    address = models.CharField(max_length=URL_LENGTH)
    # The address as it may be shown.
    destination = models.CharField(max_length=URL_LENGTH, editable=False)
    # With none, it hears of every limit.
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True, related_name="+")
    forecasts = models.BooleanField("send forecasts", default=True)

    class Meta:
        verbose_name = "alert recipient"

    @property
    def audit_project_id(self) -> int | None:
        return self.project_id

    @property
    def project_slug(self) -> str | None:
        return self.project.slug if self.project else None

    def audit_values(self) -> dict[str, Any]:
        names = ("name", "channel", "destination", "forecasts")
        return {name: getattr(self, name) for name in names} | {"project": self.project_slug}


class Alert(models.Model):
    """It outlives its limit, and says how that stood. Only `outdated` ever changes."""

    class Reason(models.TextChoices):
        THRESHOLD = "threshold", "Near limit"
        MAXIMUM = "maximum", "At limit"
        REFUSAL = "refusal", "Refusing calls"
        FORECAST = "forecast", "Forecast"

    id = models.BigIntegerField(primary_key=True)  # that of its event
    workspace = hot_reference("workspaces.Workspace")
    at = models.DateTimeField()
    limit_id = models.BigIntegerField()
    project_id = models.BigIntegerField(null=True)
    window = models.CharField(max_length=10)  # its first day
    reason = models.CharField(max_length=16, choices=Reason)
    percent = models.SmallIntegerField(null=True)  # a forecast and a refusal have none
    used = models.BigIntegerField()
    maximum = models.BigIntegerField()
    title = models.TextField()
    message = models.TextField()
    # An edit or a void has since undone what it told, so the same is news again.
    outdated = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "id"], name="alert_workspace"),
            models.Index(fields=["limit_id", "window"], name="alert_window"),
        ]

    def __str__(self) -> str:
        return self.title


class Notification(Outgoing):
    """One alert or, with none, a test, on its way to one recipient."""

    workspace = hot_reference("workspaces.Workspace")
    recipient = hot_reference("alerts.Recipient", related_name="notifications")
    alert = hot_reference("alerts.Alert", null=True, related_name="notifications")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        verbose_name, verbose_name_plural = "alert delivery", "alert deliveries"
        indexes = [
            models.Index(fields=["workspace", "id"], name="notification_workspace"),
            models.Index(fields=["recipient", "id"], name="notification_recipient"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="notification_due"),
            models.Index(fields=["workspace", "created_at"], condition=Q(alert=None), name="notification_test"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def receiver(self) -> Receiver:
        return cast(Receiver, self.recipient)

    @property
    def title(self) -> str:
        return self.alert.title if self.alert else "Test alert"
