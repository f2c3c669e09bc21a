from celery import shared_task

from apps.core.jobs import log_failures
from apps.runs import backfill, services, sweeping


@shared_task(max_running=4)
def release_waiting_runs(workspace_id: int) -> None:
    while services.work_on_backlog(workspace_id):
        pass


def sweep() -> None:
    """Runs in the schedule's process."""
    sweeping.sweep()


@shared_task
def backfill_overshoots() -> None:
    for workspace_id in backfill.workspaces_to_backfill():
        with log_failures(f"backfill the overshoots of workspace {workspace_id}"):
            backfill.backfill_overshoots(workspace_id)
