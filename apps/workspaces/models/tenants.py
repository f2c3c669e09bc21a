import zoneinfo
from functools import cache

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator
from django.db import models

from apps.core.validation import LARGEST_AMOUNT, name_field, slug_field
from apps.workspaces.models.base import Audited
from apps.workspaces.permissions import MODEL_PERMISSIONS


@cache
def timezone_names() -> dict[str, str]:
    """IANA names by their lower-case form. `localtime` is left out: it differs between machines."""
    return {name.lower(): name for name in sorted(zoneinfo.available_timezones() - {"localtime", "Factory"})}


class Workspace(Audited):
    class WeekStart(models.TextChoices):
        SUNDAY = "sunday"
        MONDAY = "monday"

    class OnCheckFailure(models.TextChoices):
        ALLOW = "allow"
        REFUSE = "refuse"

    entity_type = "workspace"
    audit_fields = ("slug", "name", "timezone", "week_start", "on_check_failure")

    slug = slug_field()
    name = name_field()
    timezone = models.CharField(max_length=64, default="UTC")
    week_start = models.CharField(max_length=10, choices=WeekStart, default=WeekStart.SUNDAY)
    on_check_failure = models.CharField(max_length=10, choices=OnCheckFailure, default=OnCheckFailure.ALLOW)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["slug"], name="workspace_slug")]
        permissions = MODEL_PERMISSIONS

    def clean(self) -> None:
        try:
            self.timezone = timezone_names()[self.timezone.lower()]
        except KeyError:
            raise ValidationError({"timezone": "Use an IANA timezone, such as Europe/London."}) from None

    @property
    def workspace_id(self) -> int:
        return self.pk


class Plan(Audited):
    """What the installation's operator allows one workspace."""

    entity_type = "plan"
    audit_fields = ("name", "parallel_limit")

    workspace = models.OneToOneField(Workspace, models.PROTECT, related_name="plan")
    name = name_field()
    parallel_limit = models.PositiveBigIntegerField(
        null=True, blank=True, validators=[MaxValueValidator(LARGEST_AMOUNT)]
    )


class WorkspaceLock(models.Model):
    """The row that every change to a workspace locks first. `locks.Lock` explains its fields."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, primary_key=True, related_name="lock")
    config_version = models.BigIntegerField(default=0)
    last_id = models.BigIntegerField()
    release_due = models.BooleanField(default=False)
    totals_stale = models.BooleanField(default=False)
    latest_time = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Lock of workspace {self.workspace_id}"
