"""Where sign-in attempts are counted."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.cache.backends.db import DatabaseCache
from django.db import Error, connection, transaction

from apps.core.clock import TOLERANCE
from apps.core.database import as_outage

_LONGEST_PERIOD_SECONDS = 86_400  # of any rate limit


@contextmanager
def _raising_outages() -> Iterator[None]:
    def execute_or_raise(execute: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return execute(*arguments)
        except Error as error:
            if outage := as_outage(error):
                raise outage from error
            raise

    with transaction.atomic(), connection.execute_wrapper(execute_or_raise):  # a failed commit must be seen too
        yield


class AttemptsCache(DatabaseCache):
    """Django's hides a write that failed, and so an outage would be answered with "too many attempts"."""

    add = _raising_outages()(DatabaseCache.add)
    set = _raising_outages()(DatabaseCache.set)
    touch = _raising_outages()(DatabaseCache.touch)

    def get(self, key: str, default: Any = None, version: int | None = None) -> Any:
        """A rate limit is a list of times. Those that a step of the clock has left in the future count from now."""
        value, now = super().get(key, default, version), time.time()
        is_rate_limit = key.startswith("allauth:rl:") and isinstance(value, list)
        if is_rate_limit and max(value, default=0) > now + TOLERANCE.total_seconds():
            value = [min(at, now) for at in value]
            self.set(key, value, _LONGEST_PERIOD_SECONDS, version)
        return value
