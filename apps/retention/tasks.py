"""The work is done in a thread of its own, since the worker's thread has runs to release."""

from apps.core.jobs import every
from apps.events.senders import Senders
from apps.retention import services

_pruner = Senders("pruner", lambda _: services.prune())


@every(600)
def prune() -> None:
    _pruner.start([0])
