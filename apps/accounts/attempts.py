"""Where sign-in attempts are counted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.cache.backends.db import DatabaseCache
from django.db import Error, connection, transaction

from apps.core.database import as_outage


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
