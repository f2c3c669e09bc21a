from celery import shared_task
from django.conf import settings

from apps.core.jobs import every
from apps.core.threads import JobThreads
from apps.runs import backfill, services, sweeping

_backfiller = JobThreads("overshoot backfill", backfill.backfill_overshoots, most=1)


@shared_task
def release_waiting_runs(workspace_id: int) -> None:
    services.release_waiting_runs(workspace_id)


@every(settings.SWEEP_INTERVAL_SECONDS)
def sweep() -> None:
    sweeping.sweep()


@every(10)
def backfill_overshoots() -> None:
    _backfiller.start(backfill.workspaces_to_backfill())
