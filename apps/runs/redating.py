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
from apps.runs.models import LedgerEntry, PendingClockStep, Run, RunStatus
from apps.workspaces.signals import clock_stepped

ENTRIES_PER_TRANSACTION = 2000

# Ledger entries of the `workspace_id` may now count on other days. Sent under its lock.
entries_moved = Signal()


def follow_the_clock(workspace_id: int) -> None:
    """Does one brief transaction's worth of the workspace's first pending step."""
    RunContext.transact(workspace_id, _apply_some)


def _apply_some(ctx: RunContext) -> None:
    workspace_id = ctx.lock.workspace_id
    if not (pending := PendingClockStep.objects.filter(workspace_id=workspace_id).order_by("pk").first()):
        return  # another schedule came first
    step = pending.step
    runs = ctx.store.with_deadlines(after=pending.last_run_id, at_most=rules.MOST_RUNS_AT_ONCE + 1)
    some = list(lifecycle.within_one_transaction(runs[: rules.MOST_RUNS_AT_ONCE]))
    for run in some:
        _move_deadlines(ctx, run, step)
        pending.last_run_id = run.pk
    if len(some) < len(runs) or (step.undoes and _move_entries(ctx, step, step.undoes)):
        pending.save()
        return
    if step.is_back or step.undoes:
        clock_stepped.send(sender=None, lock=ctx.lock, step=step)
        ctx.lock.latest_time = int(ctx.now.timestamp())
    pending.delete()


def _move_deadlines(ctx: RunContext, run: Run, step: Step) -> None:
    if run.due_at and (due_at := _new_deadline(run, run.due_at, step, ctx.now)) != run.due_at:
        run.due_at = due_at
        ctx.store.save_run(run)
    if run.open_reservations and (step.is_back or step.undoes):
        for call in ctx.store.open_calls(run):
            call.due_at = call.due_at and step.moved(call.due_at, ctx.now + rules.RESERVATION_LIFE)
            ctx.store.save_call(call)


def _new_deadline(run: Run, due_at: datetime, step: Step, now: datetime) -> datetime:
    if run.status == RunStatus.STOPPING:
        return step.moved(due_at, now + rules.TIME_TO_STOP)
    lease = timedelta(seconds=lifecycle.lease_seconds(run))
    if step.is_back:
        return step.moved(due_at, now + lease)
    if due_at <= step.before:
        return due_at
    # Runners could not renew their leases while Runcap was down, so that time is given back. A renewal shows that
    # Runcap was still answering then, although no sweep ran.
    unheard_since = max(step.before, due_at - lease)
    return due_at + max(step.after - SWEEP_INTERVAL - unheard_since, timedelta())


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
