"""Where sign-in attempts are counted."""

from collections.abc import Callable
from typing import Any

from django.core.cache.backends.db import DatabaseCache
from django.db import Error, connection, transaction

from apps.core.database import as_outage


class AttemptsCache(DatabaseCache):
    """Django's hides a write that failed, and so an outage would be answered with "too many attempts"."""

    def _base_set(self, *args: Any, **kwargs: Any) -> Any:
        # The commit, too, must come outside Django's own `except`.
        with transaction.atomic(), connection.execute_wrapper(_raising_outages):
            return super()._base_set(*args, **kwargs)  # type: ignore[misc]


def _raising_outages(execute: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return execute(*arguments)
    except Error as error:
        if outage := as_outage(error):
            raise outage from error
        raise
