"""Celery jobs. The database is the only truth, so a message that is lost or repeated does no harm."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from django.db import transaction

from config.celery import app as celery

logger = logging.getLogger(__name__)

# With the broker down each attempt waits to connect, so only a few may be under way.
_senders = threading.BoundedSemaphore(4)


def every(seconds: float) -> Callable[[Callable[[], None]], Any]:
    """Makes a function in an app's `tasks` a periodic job."""

    def schedule(function: Callable[[], None]) -> Any:
        task = celery.task(function)
        # A worker that was away has no use for all the calls that it missed.
        celery.add_periodic_task(
            seconds, task.s(), name=f"{function.__module__}.{function.__name__}", expires=10 * seconds
        )
        return task

    return schedule


def nudge(task_name: str, *args: int | str) -> None:
    """Sends the task after the commit. It never fails or slows the caller, and it may be lost."""

    def send() -> None:
        try:
            celery.send_task(task_name, args, retry=False)
        except Exception as error:  # each transport raises its own kinds
            logger.warning("The broker did not take %s: %s", task_name, error)
        finally:
            _senders.release()

    def send_in_background() -> None:
        if _senders.acquire(blocking=False):
            threading.Thread(target=send, daemon=True).start()

    transaction.on_commit(send_in_background)
