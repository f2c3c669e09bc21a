"""The work is done in a thread of its own, since the worker's thread has runs to release."""

from apps.core.jobs import every
from apps.events.senders import Senders
from apps.retention import services


def _tidy(_: int) -> None:
    services.forget_expired_sessions()
    services.prune()


_pruner = Senders("pruner", _tidy)


@every(600)
def prune() -> None:
    _pruner.start([0])
