"""What Runcap's Celery tasks share. config/settings/jobs.py says when each runs.

A message only asks the worker to look at the database, so one that is lost, dropped or repeated does no harm.
"""

import logging
import random
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from celery import Task
from django.db import close_old_connections, transaction

from apps.core.database import as_outage
from apps.core.errors import Busy, Unavailable
from config.celery import app as celery

logger = logging.getLogger(__name__)

# With the broker down each attempt to send waits to connect, so only a few may be under way.
_sending_threads = threading.BoundedSemaphore(4)
# For each task, the arguments with which this worker is running it now.
_running: dict[str, set[tuple[Any, ...]]] = defaultdict(set)
_running_lock = threading.Lock()


class LimitedTask(Task):
    """The base of every task. A worker runs it in at most `max_running` threads, each with different arguments.

    It drops any further message, since the work stays in the database for a later one. The worker has enough threads
    for all tasks at their maximum, so a slow task never holds up another.
    """

    max_running = 1

    def __call__(self, *args: Any) -> None:
        if self.request.called_directly:
            super().__call__(*args)
            return
        with _running_lock:
            running = _running[self.name]
            if args in running or len(running) >= self.max_running:
                return
            running.add(args)
        try:
            with log_failures(f"run {self.name}"):
                self.run(*args)
        finally:
            running.remove(args)
            close_old_connections()  # keeps the connection for the next task, where Celery would close it

    def delay_each(self, ids: Sequence[int]) -> None:
        """Sends a message for each id. Of too many it picks at random, so that none is always left out."""
        for each in random.sample(ids, min(len(ids), self.max_running)):
            self.apply_async([each], expires=10, retry=False)


def send(task_name: str, **options: Any) -> None:
    """Logs a failure, and does not try again."""
    try:
        celery.send_task(task_name, retry=False, **options)
    except Exception as error:  # each transport raises its own kinds
        logger.warning("The broker did not take %s: %s", task_name, error)


def send_on_commit(task_name: str, *args: int | str) -> None:
    """Sends from another thread, so that a broker that is down never fails or slows a request. It may be lost."""

    def send_and_release() -> None:
        send(task_name, args=args)
        _sending_threads.release()

    def start_thread() -> None:
        if _sending_threads.acquire(blocking=False):
            try:
                threading.Thread(target=send_and_release, daemon=True).start()
            except RuntimeError as error:  # the system has no thread to spare
                _sending_threads.release()
                logger.warning("Could not send %s: %s", task_name, error)

    transaction.on_commit(start_thread)


@contextmanager
def log_failures(doing: str) -> Iterator[None]:
    """Logs an exception in place of raising it, for work that will be tried again. An outage gets no traceback."""
    try:
        yield
    except Exception as error:
        if outage := error if isinstance(error, Busy | Unavailable) else as_outage(error):
            logger.warning("Could not %s (%s): %s", doing, outage.code, error)
        else:
            logger.exception("Could not %s", doing)
