"""Events, the endpoints that they are sent to, and the record of sending them."""

from datetime import datetime
from typing import Any, Self, TypeVar, cast

from django.db import models
from django.db.models import OuterRef, Q, Subquery

from apps.core import clock
from apps.core.validation import name_field
from apps.workspaces.access import Access
from apps.workspaces.models import NumberedByLock, Removable, hot_reference

URL_LENGTH = 2000

Row = TypeVar("Row", bound="Outgoing")


class EventType(models.TextChoices):
    RUN_RELEASED = "run.released", "A run that was On Hold may start"
    RUN_STOPPING = "run.stopping", "A run must stop"
    RUN_SKIPPED = "run.skipped", "A run was Skipped"
    RUN_EXPIRED = "run.expired", "A run's lease ran out"
    DECISION_AWAITING_APPROVAL = "decision.awaiting_approval", "A decision needs approval"
    DECISION_ANSWERED = "decision.answered", "An approval was given or refused"
    LIMIT_THRESHOLD = "limit.threshold", "A limit is near or at its maximum"
    WEBHOOK_TEST = "webhook.test", "Someone asked for a test"


# A test goes only to the webhook that it was asked for.
SUBSCRIBABLE = [kind for kind in EventType if kind != EventType.WEBHOOK_TEST]


class Event(NumberedByLock):
    """Never changed. Its id comes from the workspace's lock, so ids become visible in order."""

    type = models.CharField(max_length=40, choices=EventType)
    at = models.DateTimeField()
    data = models.TextField()  # JSON; PostgreSQL's jsonb would reorder its keys and refuse \u0000
    project_id = models.BigIntegerField(null=True)
    # The user who asked for the decision, and may read their own.
    requester_id = models.BigIntegerField(null=True)
    # The run's payload is joined to the data on reading, for those who may see it.
    payload_id = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return f"{self.type} {self.pk}"


class Receiver(models.Model):
    """Where an `Outgoing` is sent."""

    # It asked, with Retry-After, to be sent nothing before this.
    paused_until = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True

    def pause(self, until: datetime | None) -> None:
        """This is no change of configuration, so it is not audited."""
        type(self)._default_manager.filter(pk=self.pk).update(paused_until=until)


def not_paused(path: str = "") -> Q:
    """`path` leads to the receiver, as in "webhook__"."""
    return Q((f"{path}paused_until", None)) | Q((f"{path}paused_until__lte", clock.now()))


class Webhook(Removable, Receiver):
    entity_type = "webhook"
    # A URL's path or query is often a password in itself.
    unaudited_fields = ("url", "secret", "cursor", "paused_until")

    name = name_field()
    url = models.CharField("URL", max_length=URL_LENGTH)
    # The URL's origin, with a fingerprint in place of the rest.
    destination = models.CharField(max_length=URL_LENGTH, editable=False)
    event_types = models.JSONField(default=list)
    enabled = models.BooleanField(default=True)
    secret = models.CharField(max_length=64, editable=False)
    secret_made_at = models.DateTimeField(default=clock.now, editable=False)
    created_at = models.DateTimeField(default=clock.now, editable=False)
    # The newest event that has been considered for delivery.
    cursor = models.BigIntegerField(default=0, editable=False)

    def audit_values(self) -> dict[str, Any]:
        names = ("name", "destination", "event_types", "enabled")
        return {name: getattr(self, name) for name in names} | {"secret_made_at": self.secret_made_at.isoformat()}


class OutgoingQuerySet(models.QuerySet[Row]):
    def give_up(self) -> None:
        self.filter(due_at__isnull=False).update(status=Outgoing.Status.FAILED, due_at=None)

    def shown_as(self, status: str | None) -> Self:
        """For a page's filter, where Failed also holds those that are waiting for a retry."""
        if status == Outgoing.Status.FAILED:
            return self.filter(Q(status=status) | Q(status=Outgoing.Status.PENDING, attempts__gt=0))
        return self.filter(status=status) if status else self

    def tried(self) -> Self:
        """These tell how a receiver is doing, which those that are only queued do not."""
        return self.filter(attempts__gt=0)

    def newest_to_each(self, receivers: models.QuerySet[Any], field: str) -> list[tuple[Any, Any]]:
        """Each receiver with the newest of its own, or None. `field` leads from these rows to their receiver."""
        newest = self.filter(**{field: OuterRef("pk")}).order_by("-pk").values("pk")[:1]
        listed = list(receivers.annotate(newest_id=Subquery(newest)))
        found = self.in_bulk([receiver.newest_id for receiver in listed])
        return [(receiver, found.get(receiver.newest_id)) for receiver in listed]


class Outgoing(models.Model):
    """Something that is sent until it arrives or is given up. `attempts.py` does the trying."""

    class Status(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    attempts = models.IntegerField(default=0)
    # When to try next. While an attempt is under way, when to give it up for lost.
    due_at = models.DateTimeField(null=True)
    # The newest attempts, oldest first: `at`, `status_code`, `error`, `milliseconds`.
    log = models.JSONField(default=list)
    # What the receiver said to the newest attempt, if that failed. See `outbound.ResponseBody`.
    response_body = models.TextField(blank=True, default="")
    response_is_private = models.BooleanField(default=False)

    objects = OutgoingQuerySet.as_manager()

    class Meta:
        abstract = True

    @property
    def receiver(self) -> Receiver:
        raise NotImplementedError

    @property
    def progress(self) -> str:
        return "Retrying" if self.status == self.Status.PENDING and self.attempts else self.get_status_display()

    @property
    def newest_attempts(self) -> list[dict[str, Any]]:
        return [attempt | {"at": datetime.fromisoformat(attempt["at"])} for attempt in reversed(self.log)]

    def response_body_for(self, access: Access) -> str:
        return self.response_body if access.is_operator or not self.response_is_private else ""

    def send_again(self) -> None:
        """Now, whether it is waiting for a retry, was given up, or has arrived already."""
        self.status, self.due_at = self.Status.PENDING, clock.now()
        self.save(update_fields=["status", "due_at"])
        self.receiver.pause(None)


class Delivery(Outgoing):
    """One event on its way to one webhook."""

    workspace = hot_reference("workspaces.Workspace")
    webhook = hot_reference("events.Webhook", related_name="deliveries")
    event: "models.ForeignKey[Event, Event]" = hot_reference("events.Event")

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["webhook", "event"], name="one_delivery")]
        indexes = [
            models.Index(fields=["workspace", "id"], name="delivery_workspace"),
            models.Index(fields=["webhook", "id"], name="delivery_webhook"),
            models.Index(fields=["webhook", "status", "id"], name="delivery_status"),
            models.Index(fields=["webhook", "due_at", "id"], condition=Q(due_at__isnull=False), name="delivery_due"),
        ]

    def __str__(self) -> str:
        return f"Delivery of event {self.event_id}"

    @property
    def receiver(self) -> Receiver:
        return cast(Receiver, self.webhook)

    @property
    def title(self) -> str:
        return self.event.type

    @property
    def created_at(self) -> datetime:
        return self.event.at
