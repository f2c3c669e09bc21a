from celery import shared_task

from apps.usage import services


@shared_task
def roll_up() -> None:
    services.roll_up(seconds=0.5)  # leaves most of the processor to decisions
