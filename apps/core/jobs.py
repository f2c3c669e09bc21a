"""Celery jobs. The database is the only truth, so a message that is lost or repeated does no harm."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

from celery import beat
from django.conf import settings
from django.db import close_old_connections, transaction

from apps.core.database import as_outage
from apps.core.errors import Busy, Unavailable
from config.celery import app as celery

logger = logging.getLogger(__name__)

# With the broker down each attempt waits to connect, so only a few may be under way.
_nudgers = threading.BoundedSemaphore(4)
# What the schedule does when each job is due.
_when_due: dict[str, Callable[[], None]] = {}


def every(seconds: float) -> Callable[[Callable[[], None]], Any]:
    """Makes a function in an app's `tasks` a periodic job.

    One that is due as often as the sweep has deadlines to keep. The schedule runs it itself, so that it waits for
    no broker, no worker and no slower job; it must be brief. The others are sent to the worker.
    """

    def schedule(function: Callable[[], None]) -> Any:
        task = celery.task(function)
        if seconds <= settings.SWEEP_INTERVAL_SECONDS:
            _when_due[task.name] = partial(_run_here, task)
        else:
            # A worker that was away has no use for all the calls that it missed.
            _when_due[task.name] = partial(_send, threading.BoundedSemaphore(1), task.name, expires=10 * seconds)
        celery.add_periodic_task(seconds, task.s(), name=task.name)
        return task

    return schedule


def nudge(task_name: str, *args: int | str) -> None:
    """Sends the task after the commit. It never fails or slows the caller, and it may be lost."""
    transaction.on_commit(partial(_send, _nudgers, task_name, args=args))


@contextmanager
def carrying_on(doing: str, *, past_outages: bool = True) -> Iterator[None]:
    """Logs a failure and goes on, for work that will come round again. An outage takes one line."""
    try:
        yield
    except Exception as error:
        if outage := error if isinstance(error, Busy | Unavailable) else as_outage(error):
            if not past_outages:
                raise
            logger.warning("Could not %s (%s): %s", doing, outage.code, error)
        else:
            logger.exception("Could not %s", doing)


class Schedule(beat.Scheduler):
    """Celery's own waits for the broker without end, and nothing else is due meanwhile."""

    producer = None

    def setup_schedule(self) -> None:
        """Each job is first due within a minute, or frequent restarts would keep the slow ones from ever running."""
        self.merge_inplace(self.app.conf.beat_schedule)
        for entry in self.schedule.values():
            entry.last_run_at -= max(entry.schedule.run_every - timedelta(minutes=1), timedelta())

    def apply_entry(self, entry: beat.ScheduleEntry, producer: None = None) -> None:
        _when_due[entry.task]()


def _run_here(task: Any) -> None:
    with carrying_on(f"run {task.name}"):
        try:
            task()
        finally:
            close_old_connections()


def _send(senders: threading.BoundedSemaphore, task_name: str, **options: Any) -> None:
    def send() -> None:
        try:
            celery.send_task(task_name, retry=False, **options)
        except Exception as error:  # each transport raises its own kinds
            logger.warning("The broker did not take %s: %s", task_name, error)
        finally:
            senders.release()

    if senders.acquire(blocking=False):
        try:
            threading.Thread(target=send, daemon=True).start()
        except RuntimeError as error:  # the system has no thread to spare
            senders.release()
            logger.warning("Could not send %s: %s", task_name, error)
