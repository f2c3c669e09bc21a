"""Takes one webhook's events from the outbox to its receiver. Safe to repeat, and in several workers at once."""

from collections.abc import Iterator
from functools import partial

import msgspec
import standardwebhooks
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest

from apps.core import clock
from apps.events import attempts, feed, outbound, services
from apps.events.models import Delivery, Event, EventType, Webhook, not_paused
from apps.workspaces.locks import first_id

_EVENTS_AT_ONCE = 1000


def _active() -> QuerySet[Webhook]:
    return Webhook.objects.filter(not_paused(), enabled=True, deleted_at=None)


def webhooks_with_work() -> list[int]:
    ids_per_workspace = first_id(1)
    range_start = OuterRef("workspace_id") * ids_per_workspace
    new = Event.objects.filter(pk__gt=Greatest(OuterRef("cursor"), range_start), pk__lt=range_start + ids_per_workspace)
    due = Delivery.objects.filter(webhook=OuterRef("pk"), due_at__lte=clock.now())
    return list(_active().filter(Q(Exists(new)) | Q(Exists(due))).values_list("pk", flat=True))


def deliver_due(webhook_id: int) -> None:
    attempts.send_batch(_due_attempts(webhook_id))


def _due_attempts(webhook_id: int) -> Iterator[attempts.DeliveryAttempt]:
    """Oldest first. The webhook is read again with each, so that an edit holds from the very next one.

    Events past the webhook's cursor become deliveries only when none is due, so a dead receiver piles up no rows.
    """
    is_active = Exists(_active().filter(pk=webhook_id))
    queue = Delivery.objects.filter(is_active, webhook_id=webhook_id).select_related("webhook", "event")
    while True:
        while delivery := queue.filter(due_at__lte=clock.now()).order_by("due_at", "pk").first():
            send = partial(_send, delivery.webhook, delivery.event)
            yield attempts.DeliveryAttempt(delivery, send, settings.WEBHOOK_TIMEOUT_SECONDS)
        if not _queue_new_events(webhook_id):
            return


def _queue_new_events(webhook_id: int) -> bool:
    if not (webhook := _active().filter(pk=webhook_id).first()):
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
    try:
        return attempts.post_json(webhook.url, body, headers)
    except outbound.Gone as gone:
        # The event is not given up: it waits with the others until someone turns the webhook on.
        note = " The webhook was turned off." if services.turn_off_gone(webhook) else ""
        raise outbound.NotSent(f"{gone}{note}", gone.status_code, gone.body) from None
