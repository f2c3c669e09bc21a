"""Brings the next attempts at a workspace's webhooks and alerts back with the clock."""

from datetime import timedelta
from typing import Any

from django.dispatch import receiver

from apps.core.clock import TOLERANCE, Step
from apps.events.attempts import LONGEST_PAUSE, RETRY_AFTER
from apps.events.models import Outgoing, Receiver
from apps.workspaces.locks import Lock
from apps.workspaces.signals import clock_stepped


@receiver(clock_stepped)
def _follow_the_clock(lock: Lock, step: Step, **_: Any) -> None:
    if not step.is_back:
        return
    waits = [timedelta(), *RETRY_AFTER]
    models: list[Any] = Outgoing.__subclasses__()
    for model in models:
        rows = model.objects.filter(workspace_id=lock.workspace_id, due_at__gt=lock.now + TOLERANCE)
        for pk, due_at, attempts in rows.values_list("pk", "due_at", "attempts"):
            if (moved := step.moved(due_at, lock.now + waits[min(attempts, len(RETRY_AFTER))])) != due_at:
                rows.filter(pk=pk, due_at=due_at).update(due_at=moved)
    receivers: list[Any] = Receiver.__subclasses__()
    for model in receivers:
        for paused in model.objects.filter(workspace_id=lock.workspace_id, paused_until__gt=lock.now):
            paused.pause(min(paused.paused_until + step.shift, lock.now + LONGEST_PAUSE))
