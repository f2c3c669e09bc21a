from celery import shared_task

from apps.ui import submissions


@shared_task
def forget_old_submissions() -> None:
    submissions.forget_old_submissions()
