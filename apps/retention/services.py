"""Prunes in short steps. Safe to repeat, and to run in several workers at once."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Q

from apps.core import clock
from apps.core.jobs import log_failures
from apps.counters.models import Total
from apps.limits.models import Refusal
from apps.retention.kinds import KINDS, Kind
from apps.retention.models import Progress, Straggler
from apps.retention.selectors import pruned_up_to
from apps.runs.clock_steps import confirmed_time
from apps.ui.submissions import forget_old_submissions
from apps.workspaces.locks import locked
from apps.workspaces.models import Workspace

# Decisions wait while a step holds the lock.
ROWS_PER_STEP = 500
_BYTES_PER_STEP = 4 * 2**20
_LOOK_AGAIN_AFTER = timedelta(hours=1)
# Nothing is removed because of a step ahead until it has stood for this long.
_TIME_TO_CORRECT_THE_CLOCK = timedelta(days=1)


def tidy() -> None:
    """Removes what is of no use, whatever the retention period. The ledger keeps what past windows held."""
    now = confirmed_time(_TIME_TO_CORRECT_THE_CLOCK)
    long_over = now - timedelta(days=2)
    Total.objects.filter(ends_at__lt=long_over).delete()
    Refusal.objects.filter(resets_at__lt=long_over).delete()
    Session.objects.filter(expire_date__lt=now).delete()
    forget_old_submissions(now)


def prune(rest: Callable[[float], None] = time.sleep) -> None:
    """Until nothing is left, one step for each workspace, round-robin. It sleeps for as long as it works."""
    if settings.RETENTION_DAYS is None:
        return
    now, period = confirmed_time(_TIME_TO_CORRECT_THE_CLOCK), timedelta(days=settings.RETENTION_DAYS)
    behind = deque((pk, _steps(pk, now, period)) for pk in Workspace.objects.values_list("pk", flat=True))
    while behind:
        workspace_id, steps = behind.popleft()
        began = time.monotonic()
        with log_failures(f"prune workspace {workspace_id}"):
            if next(steps, False):
                behind.append((workspace_id, steps))
        rest(time.monotonic() - began)


def _steps(workspace_id: int, now: datetime, period: timedelta) -> Iterator[bool]:
    for kind in (each(workspace_id, now, period) for each in KINDS):
        while _advance(kind):
            yield True
        while kind.has_stragglers and _revisit(kind):
            yield True


def _advance(kind: Kind) -> bool:
    """Prunes the next rows that are old enough. With none, it takes no lock and returns False."""
    last_id, old_before = pruned_up_to(kind.workspace_id, kind.name), kind.old_before()
    upcoming = kind.after(last_id).order_by("pk").values_list("pk", kind.size, kind.time_field)
    if not any(at < old_before for *_, at in upcoming[:1]):
        return False
    ids = _one_step((pk, size) for pk, size, _ in takewhile(lambda row: row[2] < old_before, upcoming[:ROWS_PER_STEP]))
    with locked(kind.workspace_id) as lock:
        if not ids or pruned_up_to(kind.workspace_id, kind.name) != last_id:  # another worker is ahead
            return True
        if not (passed := kind.may_pass(ids)):
            return False
        _note(kind, kind.prune(passed), lock.now)
        Progress.objects.update_or_create(
            workspace_id=kind.workspace_id, kind=kind.name, defaults={"last_id": passed[-1]}
        )
    return True


def _revisit(kind: Kind) -> bool:
    # One that is due later than any can be was noted before the clock went back.
    misdated = Q(due_at__gt=clock.now() + _LOOK_AGAIN_AFTER + clock.TOLERANCE)
    due = Straggler.objects.filter(
        Q(due_at__lte=clock.now()) | misdated, workspace_id=kind.workspace_id, kind=kind.name
    )
    candidates = list(due.order_by("due_at").values_list("pk", flat=True)[:ROWS_PER_STEP])
    if not candidates:
        return False
    sizes = dict(kind.model._default_manager.filter(pk__in=candidates).values_list("pk", kind.size))
    ids = _one_step((pk, sizes.get(pk, 0)) for pk in candidates)
    with locked(kind.workspace_id) as lock:
        Straggler.objects.filter(pk__in=ids).delete()
        _note(kind, kind.prune(ids), lock.now)
    return True


def _one_step(sizes: Iterable[tuple[int, int]]) -> list[int]:
    ids, total = [], 0
    for pk, size in sizes:
        ids.append(pk)
        if (total := total + size) >= _BYTES_PER_STEP:
            break
    return ids


def _note(kind: Kind, stragglers: Iterable[int], now: datetime) -> None:
    due_at = now + _LOOK_AGAIN_AFTER
    Straggler.objects.bulk_create(
        Straggler(id=pk, workspace_id=kind.workspace_id, kind=kind.name, due_at=due_at) for pk in stragglers
    )
