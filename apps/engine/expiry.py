"""Ends whatever has passed its `due_at`: leases, reservations and holds. Safe in several processes at once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from apps.core import clock
from apps.engine.unit_of_work import Context

_MOST_AT_ONCE = 250


class Expiry(NamedTuple):
    # Each model that has a `due_at`, and its field whose values `expire` is given.
    models: Mapping[Any, str]
    context: type[Context]
    # Called under the lock, with `ids` and `until`. The ids were chosen without it, so it checks their times again.
    expire: Callable[..., None]
    # What has expired cannot come back, so the sweep waits until it is sure of the time.
    is_final: bool = False

    def overdue(self, until: datetime, skipped: Collection[int]) -> Iterator[tuple[int, Callable[[], None]]]:
        """Each workspace that has something to expire, and what to call. Add one that fails to `skipped`."""
        found = _MOST_AT_ONCE
        while found >= _MOST_AT_ONCE:
            until = min(until, clock.now())  # after a step back the same rows would be found without end
            due: dict[int, set[int]] = defaultdict(set)
            found = 0
            for model, field in self.models.items():
                rows = model.objects.filter(due_at__lte=until).exclude(workspace_id__in=skipped).order_by("due_at")
                for workspace_id, pk in rows.values_list("workspace_id", field)[:_MOST_AT_ONCE]:
                    due[workspace_id].add(pk)
                    found += 1
            for workspace_id, ids in due.items():
                expire = partial(self.expire, ids=sorted(ids), until=until)
                yield workspace_id, partial(self.context.transact, workspace_id, expire)


expiries: list[Expiry] = []
