"""Moves a workspace's holds and rolling counters after a step of the clock."""

from datetime import timedelta
from typing import Any

from django.dispatch import receiver

from apps.core.clock import Step
from apps.counters import rolling
from apps.policies.enforcement.context import DECISIONS
from apps.policies.enforcement.lifecycle import time_allowed
from apps.policies.published import published_at
from apps.workspaces.locks import Lock
from apps.workspaces.signals import clock_stepped


@receiver(clock_stepped)
def _follow_the_clock(lock: Lock, step: Step, **_: Any) -> None:
    decisions = DECISIONS.where("workspace_id = %s AND due_at IS NOT NULL", lock.workspace_id)
    for decision in decisions:
        if decision.due_at and (allowed := time_allowed(decision)):
            decision.due_at = step.moved(decision.due_at, lock.now + allowed)
    DECISIONS.save(decisions)
    for counter_id, counter in published_at(lock).counters.items():
        rolling.follow_the_clock(counter_id, timedelta(seconds=counter.definition.window_seconds), step, lock.now)
