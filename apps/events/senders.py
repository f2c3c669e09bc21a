"""Gives each webhook that has work a thread. The worker's own thread sweeps runs, and must never wait on a receiver."""

import logging
import random
import threading

from django.db import connection
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Greatest

from apps.core import clock
from apps.events import delivery
from apps.events.models import Delivery, Event
from apps.workspaces.locks import first_id

logger = logging.getLogger(__name__)

_MOST_SENDERS = 100
_senders: dict[int, threading.Thread] = {}


def start_senders() -> list[threading.Thread]:
    waiting = [webhook_id for webhook_id in webhooks_with_work() if webhook_id not in _senders]
    random.shuffle(waiting)  # when there are too few senders, no webhook is always last
    started = []
    for webhook_id in waiting[: max(_MOST_SENDERS - len(_senders), 0)]:
        sender = threading.Thread(target=_send, args=[webhook_id], name="webhook", daemon=True)
        if _senders.setdefault(webhook_id, sender) is sender:
            sender.start()
            started.append(sender)
    return started


def webhooks_with_work() -> list[int]:
    ids_per_workspace = first_id(1)
    range_start = OuterRef("workspace_id") * ids_per_workspace
    new = Event.objects.filter(pk__gt=Greatest(OuterRef("cursor"), range_start), pk__lt=range_start + ids_per_workspace)
    due = Delivery.objects.filter(webhook=OuterRef("pk"), due_at__lte=clock.now())
    return list(delivery.active_webhooks().filter(Q(Exists(new)) | Q(Exists(due))).values_list("pk", flat=True))


def _send(webhook_id: int) -> None:
    try:
        delivery.take_turn(webhook_id)
    except Exception:  # the next turn takes it up again
        logger.exception("Could not deliver to webhook %s", webhook_id)
    finally:
        del _senders[webhook_id]
        connection.close()
