from celery import shared_task

from apps.retention import services


@shared_task
def prune() -> None:
    services.prune()


@shared_task
def tidy() -> None:
    services.tidy()
