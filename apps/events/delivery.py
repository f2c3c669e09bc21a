"""Takes one webhook's events from the outbox to its receiver. Safe to repeat, and in several workers at once."""

from collections.abc import Iterator
from functools import partial

import msgspec
import standardwebhooks
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Greatest

from apps.core import clock
from apps.events import attempts, feed, outbound
from apps.events.models import Delivery, Event, EventType, Webhook
from apps.workspaces.locks import first_id

_EVENTS_AT_ONCE = 1000
_ACTIVE = {"enabled": True, "deleted_at": None}


def webhooks_with_work() -> list[int]:
    ids_per_workspace = first_id(1)
    range_start = OuterRef("workspace_id") * ids_per_workspace
    new = Event.objects.filter(pk__gt=Greatest(OuterRef("cursor"), range_start), pk__lt=range_start + ids_per_workspace)
    due = Delivery.objects.filter(webhook=OuterRef("pk"), due_at__lte=clock.now())
    return list(Webhook.objects.filter(Q(Exists(new)) | Q(Exists(due)), **_ACTIVE).values_list("pk", flat=True))


def deliver_due(webhook_id: int) -> None:
    attempts.send_batch(_due_attempts(webhook_id))


def _due_attempts(webhook_id: int) -> Iterator[attempts.DeliveryAttempt]:
    """Oldest first. The webhook is read again with each, so that an edit holds from the very next one.

    Events past the webhook's cursor become deliveries only when none is due, so a dead receiver piles up no rows.
    """
    active = {f"webhook__{name}": value for name, value in _ACTIVE.items()}
    queue = Delivery.objects.filter(webhook_id=webhook_id, **active).select_related("webhook", "event")
    while True:
        while delivery := queue.filter(due_at__lte=clock.now()).order_by("due_at", "pk").first():
            send = partial(_send, delivery.webhook, delivery.event)
            yield attempts.DeliveryAttempt(delivery, send, settings.WEBHOOK_TIMEOUT_SECONDS)
        if not _queue_new_events(webhook_id):
            return


def _queue_new_events(webhook_id: int) -> bool:
    if not (webhook := Webhook.objects.filter(pk=webhook_id, **_ACTIVE).first()):
        return False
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
        raise outbound.Withheld("The webhook no longer takes this type of event.")
    (answer,) = feed.present([event], with_payload=lambda _: True)
    now, body = clock.now(), msgspec.json.encode(answer)
    headers = {
        "webhook-id": answer.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(answer.id, now, body.decode()),
    }
    return attempts.post_json(webhook.url, body, headers)
