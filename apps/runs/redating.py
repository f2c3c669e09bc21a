"""Moves a workspace's deadlines and usage after downtime or a step of the clock."""

from datetime import datetime, timedelta

from django.db.models import F
from django.db.models.functions import Greatest, Least
from django.dispatch import Signal

from apps.core.clock import TOLERANCE, Step
from apps.limits.matrix import Period
from apps.limits.models import Refusal
from apps.runs import rules
from apps.runs.clock_steps import SWEEP_INTERVAL
from apps.runs.enforcement import lifecycle
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.store import CALLS
from apps.runs.models import LedgerEntry, PendingClockStep, RunStatus
from apps.workspaces.signals import clock_stepped

ENTRIES_PER_TRANSACTION = 2000

# Ledger entries of the `workspace_id` may now count on other days. Sent under its lock.
entries_moved = Signal()


def apply_clock_steps(workspace_id: int) -> None:
    while RunContext.transact(workspace_id, _apply_some):
        pass


def _apply_some(ctx: RunContext) -> bool:
    """Returns whether there is more to do."""
    pending = list(PendingClockStep.objects.filter(workspace_id=ctx.lock.workspace_id).order_by("pk")[:2])
    if not pending:  # another schedule came first
        return False
    step = pending[0].step
    if step.undoes and _move_entries(ctx, step, step.undoes):
        return True
    if step.is_back or step.undoes:
        _move_deadlines(ctx, step)
        clock_stepped.send(sender=None, lock=ctx.lock, step=step)
        ctx.lock.latest_time = int(ctx.now.timestamp())
    if not step.is_back:
        _extend_leases(ctx, down_since=step.before, until=step.after - SWEEP_INTERVAL)
    pending[0].delete()
    return len(pending) > 1


def _extend_leases(ctx: RunContext, down_since: datetime, until: datetime) -> None:
    """Runners could not renew their leases while Runcap was down, so that time is given back."""
    for run in ctx.store.leased():
        if run.due_at and run.due_at > down_since:
            lease = timedelta(seconds=lifecycle.lease_seconds(run))
            # A renewal shows that Runcap was still answering then, although no sweep ran.
            unheard_since = max(down_since, run.due_at - lease)
            if unheard_since < until:
                run.due_at += until - unheard_since
                ctx.store.save_run(run)


def _move_deadlines(ctx: RunContext, step: Step) -> None:
    workspace_id = ctx.lock.workspace_id
    runs = ctx.store.runs_where("workspace_id = %s AND status = 'stopping'", workspace_id)
    for run in runs + (ctx.store.leased() if step.is_back else []):
        lease = timedelta(seconds=lifecycle.lease_seconds(run))
        length = rules.TIME_TO_STOP if run.status == RunStatus.STOPPING else lease
        if run.due_at and (moved := step.moved(run.due_at, ctx.now + length)) != run.due_at:
            run.due_at = moved
            ctx.store.save_run(run)
    for call in CALLS.where("workspace_id = %s AND due_at IS NOT NULL", workspace_id):
        call.due_at = call.due_at and step.moved(call.due_at, ctx.now + rules.RESERVATION_LIFE)
        ctx.store.save_call(call)


def _move_entries(ctx: RunContext, step: Step, undone: Step) -> bool:
    """Makes usage that was dated by the wrong clock count when it happened. Returns whether it found any.

    An entry's `recorded_at` keeps what the clock said.
    """
    workspace_id = ctx.lock.workspace_id
    # The sweep sees each step a little late.
    first, last = undone.after - TOLERANCE, step.before + TOLERANCE
    entries = LedgerEntry.objects.filter(workspace_id=workspace_id)
    misdated = entries.filter(counted_at__range=(first, last)).exclude(counted_at__range=(undone.before, step.after))
    # A clock that was behind showed those times twice. Entries of the first time are followed by one with a later date.
    later = entries.filter(counted_at__gt=last, counted_at__lte=undone.before).order_by("counted_at")
    misdated = misdated.filter(position__gt=later.values_list("position", flat=True).first() or 0)
    some = LedgerEntry.objects.filter(pk__in=list(misdated.values_list("pk", flat=True)[:ENTRIES_PER_TRANSACTION]))
    found = some.update(counted_at=Least(Greatest(F("counted_at") + step.shift, undone.before), step.after))

    day = ctx.configuration.calendar.window(Period.DAY, min(first, undone.before))
    if max(last, step.after) >= day.end:
        if found:
            entries_moved.send(sender=None, workspace_id=workspace_id)
        else:
            ctx.lock.totals_stale = True
            Refusal.objects.filter(workspace_id=workspace_id, first_at__gt=ctx.now + TOLERANCE).delete()
    return bool(found)
