"""Takes notifications to their recipients. Safe to repeat, and in several workers at once."""

import time
from functools import partial

from django.conf import settings
from django.db.models import QuerySet

from apps.alerts import channels
from apps.alerts.models import Notification, Recipient
from apps.core import clock
from apps.events import attempts

# The timeout holds for each step of an SMTP conversation, from connecting to saying goodbye.
_SMTP_STEPS = 12


def _due() -> QuerySet[Notification]:
    return Notification.objects.filter(due_at__lte=clock.now(), recipient__deleted_at=None)


def recipients_with_work() -> list[int]:
    return list(set(_due().values_list("recipient_id", flat=True)))


def take_turn(recipient_id: int) -> None:
    deadline = time.monotonic() + attempts.TURN_SECONDS
    while time.monotonic() < deadline:
        due = _due().filter(recipient_id=recipient_id).select_related("recipient", "alert", "workspace")
        if (notification := due.order_by("due_at", "pk").first()) is None:
            return
        if notification.recipient.channel == Recipient.Channel.EMAIL:
            attempts.make(
                notification, partial(channels.send_email, notification), _SMTP_STEPS * settings.EMAIL_TIMEOUT
            )
        else:
            attempts.make(notification, partial(channels.send_to_slack, notification))
