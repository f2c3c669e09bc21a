from apps.core.jobs import every
from apps.core.threads import JobThreads
from apps.retention import services

_pruner = JobThreads("pruner", lambda _: services.prune())


@every(600)
def prune() -> None:
    _pruner.start([0])
