from celery import shared_task
from django.conf import settings

from apps.core.jobs import every
from apps.runs import services, sweeping


@shared_task
def release_waiting_runs(workspace_id: int) -> None:
    services.release_waiting_runs(workspace_id)


@every(settings.SWEEP_INTERVAL_SECONDS)
def sweep() -> None:
    sweeping.sweep()
