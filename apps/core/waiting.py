"""`?wait=`: holding a request until something has happened."""

import threading
import time
from collections.abc import Callable

from django.conf import settings

from apps.core.database import release_connection

LONGEST_WAIT_SECONDS = 30
_POLL_SECONDS = 0.1

# The other half of the web threads is always there for decisions.
_seats = threading.BoundedSemaphore(settings.WEB_THREADS // 2)


def wait_until(happened: Callable[[], bool], seconds: float) -> bool:
    """Returns False, at once, if too many requests are waiting already."""
    if not _seats.acquire(blocking=False):
        return False
    try:
        deadline = time.monotonic() + min(seconds, LONGEST_WAIT_SECONDS)
        while (left := deadline - time.monotonic()) > 0:
            release_connection()
            time.sleep(min(_POLL_SECONDS, left))
            if happened():
                break
    finally:
        _seats.release()
    return True
