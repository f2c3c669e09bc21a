"""Ends whatever has passed its `due_at`: leases, reservations and holds. Safe in several processes at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from apps.core import clock
from apps.core.jobs import log_failures
from apps.engine.unit_of_work import Context

_MOST_AT_ONCE = 1000


class Expiry(NamedTuple):
    # Each model that has a `due_at`, and its field whose values `expire` is given.
    models: Mapping[Any, str]
    context: type[Context]
    # Called under the lock. The ids were chosen without it, so it must look at their times again.
    expire: Callable[..., None]


expiries: list[Expiry] = []


def expire_overdue() -> None:
    unfinished = expiries
    while unfinished := [expiry for expiry in unfinished if _expire_some(expiry)]:
        pass


def _expire_some(expiry: Expiry) -> bool:
    """Returns whether there may be more to do."""
    due: dict[int, set[int]] = defaultdict(set)
    found = 0
    for model, field in expiry.models.items():
        rows = model.objects.filter(due_at__lte=clock.now()).order_by("due_at").values_list("workspace_id", field)
        for workspace_id, pk in rows[:_MOST_AT_ONCE]:
            due[workspace_id].add(pk)
            found += 1
    expired = 0
    for workspace_id, ids in due.items():
        with log_failures(f"sweep workspace {workspace_id}"):  # its trouble must not hold up the others
            expiry.context.transact(workspace_id, partial(expiry.expire, ids=sorted(ids)))
            expired += 1
    return expired == len(due) and found >= _MOST_AT_ONCE
