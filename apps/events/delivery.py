"""Takes one webhook's events from the outbox to its receiver. Safe to repeat, and in several workers at once."""

import time
from functools import partial

import msgspec
import standardwebhooks
from django.db import transaction
from django.db.models import QuerySet

from apps.core import clock
from apps.events import attempts, feed, outbound
from apps.events.models import Delivery, Event, EventType, Webhook

_EVENTS_AT_ONCE = 1000


def active_webhooks() -> QuerySet[Webhook]:
    return Webhook.objects.filter(enabled=True, deleted_at=None)


def take_turn(webhook_id: int) -> None:
    """Sends what is due, oldest first. A turn is short, so that busy webhooks cannot keep all the senders."""
    deadline = time.monotonic() + attempts.TURN_SECONDS
    # Read again for each delivery, so that an edit holds from the very next one.
    while time.monotonic() < deadline and (webhook := active_webhooks().filter(pk=webhook_id).first()):
        due = webhook.deliveries.filter(due_at__lte=clock.now()).select_related("event").order_by("due_at", "pk")
        if delivery := due.first():
            attempts.make(delivery, partial(_send, webhook, delivery.event))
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


def _send(webhook: Webhook, event: Event) -> int:
    # Whoever last set the URL was checked against the present types, not those of the past.
    if event.type not in (*webhook.event_types, EventType.WEBHOOK_TEST):
        raise outbound.NotSent("The webhook no longer takes this type of event.")
    (answer,) = feed.present([event], with_payload=lambda _: True)
    now, body = clock.now(), msgspec.json.encode(answer)
    headers = {
        "webhook-id": answer.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(answer.id, now, body.decode()),
    }
    return attempts.post_json(webhook.url, body, headers)
