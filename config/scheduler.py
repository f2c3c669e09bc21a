"""The schedule's process: Celery beat in one thread, and the sweep in another. config/settings/jobs.py lists both."""

import threading
import time
from datetime import UTC, datetime, timedelta

from celery import beat
from django.conf import settings
from django.db import close_old_connections
from django.utils.module_loading import import_string

from apps.core.jobs import log_failures, send
from config.celery import app as celery


def run() -> None:
    """Beat has a thread of its own because it waits for the broker. If it fails, this returns and is started again."""
    service = beat.Service(celery, scheduler_cls=settings.CELERY_BEAT_SCHEDULER)
    beat_thread = threading.Thread(target=service.start, daemon=True)
    beat_thread.start()
    while beat_thread.is_alive():
        next_sweep = time.monotonic() + settings.SWEEP_INTERVAL_SECONDS
        for name in settings.SWEEP_FUNCTIONS:
            with log_failures(f"run {name}"):
                try:
                    import_string(name)()
                finally:
                    close_old_connections()
        beat_thread.join(next_sweep - time.monotonic())


def _monotonic_now() -> datetime:
    """Beat only measures intervals with it. By the wall clock, a step back of an hour would stop every job for one."""
    return datetime.fromtimestamp(time.monotonic(), UTC)


class Scheduler(beat.Scheduler):
    """Keeps no file of when each task last ran, since all are safe to repeat."""

    # Celery would connect here, and wait ever longer between attempts. `send` tries afresh for each message.
    producer = None

    def setup_schedule(self) -> None:
        """Each task is first due within a minute, or frequent restarts would keep the hourly ones from ever running."""
        self.merge_inplace(self.app.conf.beat_schedule)
        for entry in self.schedule.values():
            entry.schedule.nowfun = _monotonic_now
            entry.last_run_at = _monotonic_now() - max(entry.schedule.run_every - timedelta(minutes=1), timedelta())

    def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
        send(entry.task, **entry.options)
