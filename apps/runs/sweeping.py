"""What the passing of time does to runs. Safe to repeat, and to run in several workers at once."""

from datetime import datetime, timedelta
from functools import partial

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from apps.core import clock
from apps.core.jobs import log_failures
from apps.engine.expiry import Expiry, expire_overdue, expiries
from apps.limits.increases.services import record_lapses, workspaces_with_lapses
from apps.runs.enforcement import consequences, ledger, lifecycle
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Call, LastSweep, Run, RunStatus
from apps.runs.services import release_waiting_runs
from apps.workspaces.models import WorkspaceLock

_INTERVAL = timedelta(seconds=settings.SWEEP_INTERVAL_SECONDS)


def sweep() -> None:
    extend_leases_over_downtime()
    for workspace_id in workspaces_with_lapses():
        with log_failures(f"sweep workspace {workspace_id}"):
            record_lapses(workspace_id)
    expire_overdue()
    behind = WorkspaceLock.objects.filter(Q(release_due=True) | Q(totals_stale=True))
    for workspace_id in behind.values_list("pk", flat=True):
        with log_failures(f"sweep workspace {workspace_id}"):
            release_waiting_runs(workspace_id)


def _expire(ctx: RunContext, ids: list[int]) -> None:
    for run in ctx.store.runs_by_id(ids):
        if run.due_at and run.due_at <= ctx.now:
            lifecycle.time_out(ctx, run)
        elif run.reserved:
            for call in ctx.store.open_calls(run):
                if call.due_at and call.due_at <= ctx.now:
                    ledger.count_at_estimate(ctx, run, call)
            lifecycle.stop_if_over(ctx, run)
    consequences.follow_through(ctx)


expiries.append(Expiry({Run: "pk", Call: "run_id"}, RunContext, _expire))


def extend_leases_over_downtime() -> None:
    """Runners could not renew their leases while Runcap was down, so that time is given back."""
    now = clock.now()
    last_sweep, _ = LastSweep.objects.get_or_create(pk=1, defaults={"at": now})
    if now - last_sweep.at > 3 * _INTERVAL:
        open_leases = Run.objects.filter(status__in=(RunStatus.RUNNING, RunStatus.ON_HOLD), due_at__gt=last_sweep.at)
        # Before its time moves on, so that a crash here loses no extension.
        extend = partial(_extend_leases, down_since=last_sweep.at, until=now - _INTERVAL)
        for workspace_id in set(open_leases.values_list("workspace_id", flat=True)):
            # An outage ends this sweep, which would otherwise go on to expire what it could not extend.
            with log_failures(f"extend the leases of workspace {workspace_id}", raise_outages=True):
                RunContext.transact(workspace_id, extend)
    with transaction.atomic():
        LastSweep.objects.filter(pk=1).update(at=now)


def _extend_leases(ctx: RunContext, down_since: datetime, until: datetime) -> None:
    for run in ctx.store.leased():
        if run.due_at and run.due_at > down_since:
            lease = timedelta(seconds=lifecycle.lease_seconds(run))
            # A renewal shows that Runcap was still answering then, although no sweep ran.
            unheard_since = max(down_since, run.due_at - lease)
            if unheard_since < until:
                run.due_at += until - unheard_since
                ctx.store.save_run(run)
