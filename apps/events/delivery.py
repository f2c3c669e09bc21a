"""Takes one webhook's events from the outbox to its receiver. Safe to repeat, and in several workers at once."""

import time
from datetime import timedelta
from typing import Any

import msgspec
import standardwebhooks
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from apps.core import clock
from apps.core.database import release_connection
from apps.events import feed, outbound
from apps.events.models import Delivery, Event, EventType, Webhook

# Quick at first, since a released run's lease is running; then thinning out over two days.
RETRY_AFTER = [timedelta(seconds=s) for s in (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
_LOGGED_ATTEMPTS = 20
_EVENTS_AT_ONCE = 1000
_TURN_SECONDS = 5


def active_webhooks() -> QuerySet[Webhook]:
    return Webhook.objects.filter(enabled=True, deleted_at=None)


def take_turn(webhook_id: int) -> None:
    """Sends what is due, oldest first. A turn is short, so that busy webhooks cannot keep all the senders."""
    deadline = time.monotonic() + _TURN_SECONDS
    # Read again for each delivery, so that an edit holds from the very next one.
    while time.monotonic() < deadline and (webhook := active_webhooks().filter(pk=webhook_id).first()):
        due = webhook.deliveries.filter(due_at__lte=clock.now()).select_related("event").order_by("due_at", "pk")
        if delivery := due.first():
            if _claim(delivery):
                _record(delivery, _attempt(webhook, delivery.event))
            if delivery.status == Delivery.Status.DELIVERED:
                continue
        if not (_queue_new_events(webhook) or delivery):
            return


def _queue_new_events(webhook: Webhook) -> bool:
    new = feed.events_after(webhook.workspace_id, webhook.cursor).order_by("pk").values_list("pk", "type")
    if not (events := list(new[:_EVENTS_AT_ONCE])):
        return False
    now = clock.now()
    deliveries = [
        Delivery(workspace_id=webhook.workspace_id, webhook=webhook, event_id=event_id, due_at=now)
        for event_id, kind in events
        if kind in webhook.event_types
    ]
    with transaction.atomic():
        Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)
        Webhook.objects.filter(pk=webhook.pk, cursor__lt=events[-1][0]).update(cursor=events[-1][0])
    return True


def _claim(delivery: Delivery) -> bool:
    """If this process dies while sending, the delivery falls due again by itself."""
    lost_after = clock.now() + timedelta(seconds=settings.WEBHOOK_TIMEOUT_SECONDS + 5)
    with transaction.atomic():
        claimed = Delivery.objects.filter(pk=delivery.pk, due_at=delivery.due_at).update(due_at=lost_after)
    delivery.due_at = lost_after
    return bool(claimed)


def _attempt(webhook: Webhook, event: Event) -> dict[str, Any]:
    now, began = clock.now(), time.monotonic()
    status_code = error = None
    # Whoever last set the URL was checked against the present types, not those of the past.
    if event.type not in (*webhook.event_types, EventType.WEBHOOK_TEST):
        error = "The webhook no longer takes this type of event."
    else:
        (answer,) = feed.present([event], with_payload=lambda _: True)
        body = msgspec.json.encode(answer)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Runcap",
            "webhook-id": answer.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(answer.id, now, body.decode()),
        }
        release_connection()
        try:
            status_code = outbound.post(webhook.url, body, headers)
        except outbound.NotSent as failure:
            error = str(failure)
    if status_code and not 200 <= status_code < 300:
        error = f"Answered {status_code}." + (" Redirects are not followed." if 300 <= status_code < 400 else "")
    milliseconds = round(1000 * (time.monotonic() - began))
    return {"at": now.isoformat(), "status_code": status_code, "error": error, "milliseconds": milliseconds}


def _record(delivery: Delivery, attempt: dict[str, Any]) -> None:
    due_at, delivery.status = None, Delivery.Status.DELIVERED
    if attempt["error"] and delivery.attempts < len(RETRY_AFTER):
        due_at, delivery.status = clock.now() + RETRY_AFTER[delivery.attempts], Delivery.Status.PENDING
    elif attempt["error"]:
        delivery.status = Delivery.Status.FAILED
    with transaction.atomic():
        Delivery.objects.filter(pk=delivery.pk).update(
            status=delivery.status,
            due_at=due_at,
            attempts=delivery.attempts + 1,
            log=[*delivery.log, attempt][-_LOGGED_ATTEMPTS:],
        )
