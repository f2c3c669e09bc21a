"""What the passing of time does to runs. Safe to repeat, and to run in several processes at once."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db.models import Q

from apps.core.jobs import log_failures
from apps.engine.expiry import Expiry, expiries
from apps.limits.increases.services import record_lapses, workspaces_with_lapses
from apps.runs.clock_steps import confirmed_time, read_clock
from apps.runs.enforcement import consequences, ledger, lifecycle
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Call, PendingClockStep, Run
from apps.runs.redating import follow_the_clock
from apps.runs.services import release_waiting_runs
from apps.workspaces.locks import waiting_at_most
from apps.workspaces.models import WorkspaceLock

# A workspace whose lock is held for longer is left to the next sweep.
_LOCK_WAIT_SECONDS = 0.25
# How long a step ahead must stand before increases and holds are ended by it.
_TIME_TO_CORRECT_THE_CLOCK = timedelta(minutes=10)


def sweep() -> None:
    with waiting_at_most(_LOCK_WAIT_SECONDS):
        _Sweep().run()


class _Sweep:
    def __init__(self) -> None:
        self._failed: set[int] = set()
        self._read_at = time.monotonic()

    def run(self) -> None:
        # All is judged by this one reading, so a step that comes meanwhile expires nothing before it is noticed.
        now = read_clock()
        confirmed = min(now, confirmed_time(_TIME_TO_CORRECT_THE_CLOCK))
        while pending := set(PendingClockStep.objects.values_list("workspace_id", flat=True)) - self._failed:
            self._for_each(pending, follow_the_clock)
        self._for_each(workspaces_with_lapses(confirmed), partial(record_lapses, until=confirmed))
        for expiry in expiries:
            for workspace_id, expire in expiry.overdue(confirmed if expiry.is_final else now, skipped=self._failed):
                self._attempt(workspace_id, expire)
        behind = WorkspaceLock.objects.filter(Q(release_due=True) | Q(totals_stale=True))
        self._for_each(behind.values_list("pk", flat=True), release_waiting_runs)

    def _for_each(self, workspace_ids: Iterable[int], job: Callable[[int], object]) -> None:
        for workspace_id in workspace_ids:
            self._attempt(workspace_id, partial(job, workspace_id))

    def _attempt(self, workspace_id: int, job: Callable[[], object]) -> None:
        """A failure skips the rest for that workspace, so that it loses no lease that was to be extended."""
        if workspace_id in self._failed:
            return
        self._failed.add(workspace_id)
        with log_failures(f"sweep workspace {workspace_id}"):
            job()
            self._failed.remove(workspace_id)
        if time.monotonic() - self._read_at > settings.SWEEP_INTERVAL_SECONDS:
            read_clock()  # or a long sweep would be taken for downtime
            self._read_at = time.monotonic()


def _expire(ctx: RunContext, ids: list[int], until: datetime) -> None:
    until = min(until, ctx.now)
    for run in lifecycle.within_one_transaction(ctx.store.runs_by_id(ids)):
        if run.due_at and run.due_at <= until:
            lifecycle.time_out(ctx, run)
        elif run.reserved:
            for call in ctx.store.open_calls(run):
                if call.due_at and call.due_at <= until:
                    ledger.count_at_estimate(ctx, run, call)
            lifecycle.stop_if_over(ctx, run)
    consequences.follow_through(ctx)


expiries.append(Expiry({Run: "pk", Call: "run_id"}, RunContext, _expire))
