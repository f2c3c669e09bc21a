from datetime import timedelta

from celery import shared_task

from apps.core import clock
from apps.counters.models import Total
from apps.limits.models import Refusal


@shared_task
def forget_past_windows() -> None:
    """Only tidies: a window resets by getting a new key, and the ledger keeps the past."""
    long_over = clock.now() - timedelta(days=2)
    Total.objects.filter(ends_at__lt=long_over).delete()
    Refusal.objects.filter(resets_at__lt=long_over).delete()
