"""Gives each receiver with work a thread. The worker's own thread sweeps runs, and must never wait on a receiver."""

import logging
import random
import threading
from collections.abc import Callable, Iterable

from django.db import connection
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Greatest

from apps.core import clock
from apps.events import delivery
from apps.events.models import Delivery, Event
from apps.workspaces.locks import first_id

logger = logging.getLogger(__name__)


class Senders:
    """At most one thread for each id, and `most` in all."""

    def __init__(self, name: str, take_turn: Callable[[int], None], most: int = 100) -> None:
        self._name, self._take_turn, self._most = name, take_turn, most
        self._threads: dict[int, threading.Thread] = {}

    def start(self, ids: Iterable[int]) -> list[threading.Thread]:
        waiting = [each for each in ids if each not in self._threads]
        random.shuffle(waiting)  # when there are too few threads, none is always last
        started = []
        for each in waiting[: max(self._most - len(self._threads), 0)]:
            thread = threading.Thread(target=self._run, args=[each], name=self._name, daemon=True)
            if self._threads.setdefault(each, thread) is thread:
                thread.start()
                started.append(thread)
        return started

    def _run(self, id: int) -> None:
        try:
            self._take_turn(id)
        except Exception:  # the next turn takes it up again
            logger.exception("The turn of %s %s failed", self._name, id)
        finally:
            del self._threads[id]
            connection.close()


_webhook_senders = Senders("webhook", delivery.take_turn)


def start_senders() -> list[threading.Thread]:
    return _webhook_senders.start(webhooks_with_work())


def webhooks_with_work() -> list[int]:
    ids_per_workspace = first_id(1)
    range_start = OuterRef("workspace_id") * ids_per_workspace
    new = Event.objects.filter(pk__gt=Greatest(OuterRef("cursor"), range_start), pk__lt=range_start + ids_per_workspace)
    due = Delivery.objects.filter(webhook=OuterRef("pk"), due_at__lte=clock.now())
    return list(delivery.active_webhooks().filter(Q(Exists(new)) | Q(Exists(due))).values_list("pk", flat=True))
