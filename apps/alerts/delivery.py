"""Takes notifications to their recipients. Safe to repeat, and in several workers at once."""

from collections.abc import Iterator
from functools import partial

from django.conf import settings
from django.db.models import QuerySet

from apps.alerts import channels
from apps.alerts.models import Notification, Recipient
from apps.core import clock
from apps.events import attempts
from apps.events.models import not_paused

# The timeout holds for each step of an SMTP conversation, from connecting to saying goodbye.
_SMTP_STEPS = 12


def _due() -> QuerySet[Notification]:
    return Notification.objects.filter(not_paused("recipient__"), due_at__lte=clock.now(), recipient__deleted_at=None)


def recipients_with_work() -> list[int]:
    return list(set(_due().values_list("recipient_id", flat=True)))


def deliver_due(recipient_id: int) -> None:
    attempts.send_batch(_due_attempts(recipient_id))


def _due_attempts(recipient_id: int) -> Iterator[attempts.DeliveryAttempt]:
    while notification := _next_for(recipient_id):
        if notification.recipient.channel == Recipient.Channel.EMAIL:
            send, seconds = channels.send_email, _SMTP_STEPS * settings.EMAIL_TIMEOUT
        else:
            send, seconds = channels.send_to_slack, settings.WEBHOOK_TIMEOUT_SECONDS
        yield attempts.DeliveryAttempt(notification, partial(send, notification), seconds)


def _next_for(recipient_id: int) -> Notification | None:
    due = _due().filter(recipient_id=recipient_id).select_related("recipient", "alert", "workspace")
    return due.order_by("due_at", "pk").first()
