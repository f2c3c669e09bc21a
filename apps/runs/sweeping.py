"""What the passing of time does to runs. Safe to repeat, and to run in several workers at once."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from apps.core import clock
from apps.core.jobs import log_failures
from apps.limits.increases.services import record_lapses, workspaces_with_lapses
from apps.runs.enforcement import consequences, ledger, lifecycle
from apps.runs.enforcement.book import Book
from apps.runs.models import Call, Pulse, Run, RunStatus
from apps.runs.services import with_book
from apps.workspaces.models import WorkspaceLock

_INTERVAL = timedelta(seconds=settings.SWEEP_INTERVAL_SECONDS)
_MOST_AT_ONCE = 2000


def sweep() -> None:
    extend_leases_over_downtime()
    for workspace_id in workspaces_with_lapses():
        _attempt(workspace_id, record_lapses)
    while _sweep_some():
        pass


def _sweep_some() -> bool:
    """Returns whether there may be more to do."""
    now = clock.now()
    due: dict[int, set[int]] = defaultdict(set)
    for model, run_field in ((Run, "pk"), (Call, "run_id")):
        rows = model.objects.filter(due_at__lte=now).order_by("due_at").values_list("workspace_id", run_field)
        for workspace_id, run_id in rows[:_MOST_AT_ONCE]:
            due[workspace_id].add(run_id)
    behind = WorkspaceLock.objects.filter(Q(release_due=True) | Q(totals_stale=True))
    succeeded = [
        _attempt(workspace_id, partial(with_book, work=partial(_expire, run_ids=due[workspace_id])))
        for workspace_id in {*due, *behind.values_list("pk", flat=True)}
    ]
    return all(succeeded) and sum(map(len, due.values())) >= _MOST_AT_ONCE


def _attempt(workspace_id: int, work: Callable[[int], None]) -> bool:
    """One workspace's trouble must not hold up the others."""
    with log_failures(f"sweep workspace {workspace_id}"):
        work(workspace_id)
        return True
    return False


def _expire(book: Book, run_ids: set[int]) -> None:
    # Everything is looked at again, because it was chosen without the lock.
    for run in book.store.runs_by_id(sorted(run_ids)):
        if run.due_at and run.due_at <= book.now:
            lifecycle.time_out(book, run)
        elif run.reserved:
            for call in book.store.open_calls(run):
                if call.due_at and call.due_at <= book.now:
                    ledger.count_at_estimate(book, run, call)
            lifecycle.stop_if_over(book, run)
    consequences.follow_through(book)


def extend_leases_over_downtime() -> None:
    """Runners could not renew their leases while Runcap was down, so that time is given back."""
    now = clock.now()
    pulse, _ = Pulse.objects.get_or_create(pk=1, defaults={"at": now})
    if now - pulse.at > 3 * _INTERVAL:
        open_leases = Run.objects.filter(status__in=(RunStatus.RUNNING, RunStatus.ON_HOLD), due_at__gt=pulse.at)
        # Before the pulse moves on, so that a crash here loses no extension.
        extend = partial(_extend_leases, down_since=pulse.at, until=now - _INTERVAL)
        for workspace_id in set(open_leases.values_list("workspace_id", flat=True)):
            # An outage ends this sweep, which would otherwise go on to expire what it could not extend.
            with log_failures(f"extend the leases of workspace {workspace_id}", raise_outages=True):
                with_book(workspace_id, extend)
    with transaction.atomic():
        Pulse.objects.filter(pk=1).update(at=now)


def _extend_leases(book: Book, down_since: datetime, until: datetime) -> None:
    for run in book.store.leased():
        if run.due_at and run.due_at > down_since:
            lease = timedelta(seconds=lifecycle.lease_seconds(run))
            # A renewal shows that Runcap was still answering then, although no sweep ran.
            unheard_since = max(down_since, run.due_at - lease)
            if unheard_since < until:
                run.due_at += until - unheard_since
                book.store.save_run(run)
