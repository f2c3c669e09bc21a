"""Every change of a run's status."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from apps.events.models import EventType
from apps.limits.refusals import can_refuse
from apps.limits.rules import Standing
from apps.runs import messages, rules
from apps.runs.enforcement import crossings, events, ledger
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.counting import HOLDS_A_SLOT, count_runs
from apps.runs.models import Intervention, Reason, Run, RunStatus
from apps.runs.rules import LimitCheck, Outcome

Effect = Intervention.Effect
_EFFECTS = {
    RunStatus.SKIPPED: Effect.SKIPPED,
    RunStatus.ON_HOLD: Effect.HELD,
    RunStatus.STOPPING: Effect.STOPPED,
}


def move(
    ctx: RunContext,
    run: Run,
    status: RunStatus,
    reason: str | None = None,
    message: str = "",
    behind: Sequence[Standing] = (),
) -> None:
    """Gives the run a status and its explanation, and takes, frees or queues for a slot to match."""
    _set_status(ctx, run, status)
    run.reason, run.message = reason, message
    run.limits = [messages.snapshot(standing) for standing in behind] if behind else None
    for standing in behind:
        if standing.cap.id and not standing.unavailable:
            ctx.store.add_intervention(run, standing.cap.id, _EFFECTS[status])
    if status == RunStatus.STOPPING:
        events.announce(ctx, EventType.RUN_STOPPING, run)


def _set_status(ctx: RunContext, run: Run, status: RunStatus) -> None:
    workflow = ctx.workflow_of(run)
    if not run.supervisor:
        if run.status:  # a new one has none yet
            count_runs(ctx.meter, workflow, run.status, -1, -run.payload_bytes)
        count_runs(ctx.meter, workflow, status, 1, run.payload_bytes)
        if run.status in HOLDS_A_SLOT and status not in HOLDS_A_SLOT:
            ctx.freed_projects.add(run.project_id)
        if change := (status == RunStatus.ON_HOLD) - (run.status == RunStatus.ON_HOLD):
            ctx.queue_changes.append((run, change))
    run.status = status
    run.due_at = run.finished_at = None
    ctx.store.save_run(run)

    if status == RunStatus.RUNNING:
        start_lease(ctx, run)
        if run.started_at is None:
            run.started_at = ctx.now
            ledger.record_execution(ctx, run)
            crossings.note_execution(ctx, run)
    elif status == RunStatus.STOPPING:
        run.stopped_at = ctx.now
        run.due_at = ctx.now + rules.TIME_TO_STOP
    elif status != RunStatus.ON_HOLD:
        run.finished_at = ctx.now
        if run.reserved:
            for call in ctx.store.open_calls(run):
                ledger.count_at_estimate(ctx, run, call)


def within_one_transaction(runs: Iterable[Run]) -> Iterator[Run]:
    """The first runs, up to the one with which their open reservations are as many as a transaction should change."""
    reservations = 0
    for run in runs:
        reservations += run.open_reservations
        yield run
        if reservations >= rules.MOST_OPEN_RESERVATIONS:
            return


def lease_seconds(run: Run) -> int:
    """Longer On Hold, so that a long line need not ask often."""
    return run.lease_seconds * (2 if run.status == RunStatus.ON_HOLD else 1)


@lru_cache(maxsize=16)  # the runs of one transaction share their moment, and most their lease
def _after(moment: datetime, seconds: int) -> datetime:
    return moment + timedelta(seconds=seconds)


def start_lease(ctx: RunContext, run: Run) -> None:
    """On Hold only an attended run has one. Without it, one dead waiter after another would be given a slot."""
    if run.status in (RunStatus.RUNNING, RunStatus.ON_HOLD):
        run.due_at = _after(ctx.now, lease_seconds(run))
        ctx.store.save_run(run)


def renew_lease(ctx: RunContext, run: Run) -> None:
    if run.due_at:
        start_lease(ctx, run)


def has_lapsed(run: Run) -> bool:
    return run.reason == Reason.LEASE_EXPIRED and run.status == RunStatus.FAILED


def lost_its_place(run: Run) -> bool:
    return run.reason == Reason.LEASE_EXPIRED and run.status == RunStatus.CANCELLED


def revive(ctx: RunContext, run: Run) -> None:
    """It takes a slot whether or not one is free: the job is running, and stopping it would waste its work."""
    run.revived = True
    move(ctx, run, RunStatus.RUNNING)
    stop_if_over(ctx, run)


def finish(ctx: RunContext, run: Run, *, succeeded: bool, message: str | None) -> None:
    """The first finish stands, except that one which comes after the lease ran out corrects the outcome."""
    if run.status == RunStatus.ON_HOLD or lost_its_place(run):
        move(ctx, run, RunStatus.CANCELLED, Reason.WITHDRAWN, message or messages.WITHDRAWN)
    elif run.status == RunStatus.STOPPING:
        _set_status(ctx, run, RunStatus.FAILED)  # it keeps the reason that it was stopped for
    elif run.status == RunStatus.RUNNING or has_lapsed(run):
        if succeeded:
            move(ctx, run, RunStatus.COMPLETED, None, message or ("" if has_lapsed(run) else run.message))
        else:
            move(ctx, run, RunStatus.FAILED, Reason.REPORTED_FAILURE, message or messages.REPORTED_FAILURE)


def stop_by_hand(ctx: RunContext, run: Run, actor_name: str, note: str | None) -> None:
    after = {RunStatus.ON_HOLD: RunStatus.CANCELLED, RunStatus.RUNNING: RunStatus.STOPPING}
    # A lapsed run is stopped too, or a late heartbeat would bring it back.
    if status := RunStatus(run.status) if run.reason == Reason.LEASE_EXPIRED else after.get(RunStatus(run.status)):
        message = messages.stopped_by(actor_name, note, started=run.started_at is not None)
        move(ctx, run, status, Reason.STOPPED_BY_USER, message)


def cancel_with_workflow(ctx: RunContext, run: Run) -> None:
    move(ctx, run, RunStatus.CANCELLED, Reason.WITHDRAWN, messages.WORKFLOW_DELETED)


def time_out(ctx: RunContext, run: Run) -> None:
    if run.status == RunStatus.STOPPING:
        _set_status(ctx, run, RunStatus.FAILED)
        return
    if run.status == RunStatus.ON_HOLD:
        move(ctx, run, RunStatus.CANCELLED, Reason.LEASE_EXPIRED, messages.LEFT_THE_LINE)
    else:
        move(ctx, run, RunStatus.FAILED, Reason.LEASE_EXPIRED, messages.LEASE_EXPIRED)
    events.announce(ctx, EventType.RUN_EXPIRED, run)


def stop_if_over(ctx: RunContext, run: Run, model_id: int | None = None) -> None:
    """Stops a Running run that a token or cost limit no longer allows. A model's limits count only if it is given."""
    if run.status != RunStatus.RUNNING or run.supervisor:
        return
    caps = [*ctx.workflow_of(run).spending_caps, *ctx.configuration.model_caps(model_id)]
    check = rules.on_usage(ctx.standings(run, caps))
    if check.outcome == Outcome.REFUSE:
        stop_for_limits(ctx, run, check, messages.stopped(check.behind, ctx.zone))
    note_monitored(ctx, run, check)


def stop_for_limits(ctx: RunContext, run: Run, check: LimitCheck, message: str) -> None:
    move(ctx, run, RunStatus.STOPPING, Reason.STOPPED_BY_LIMIT, message, check.behind)
    ctx.refusals += filter(can_refuse, check.behind)


def note_monitored(ctx: RunContext, run: Run, check: LimitCheck) -> None:
    """Each limit is noted once, as it stood when it would first have stepped in."""
    if not check.monitored:
        return
    noted = {limit["id"] for limit in run.monitored or ()}
    if fresh := [standing for standing in check.monitored if standing.cap.id not in noted]:
        run.monitored = [*(run.monitored or ()), *map(messages.snapshot, fresh)]
        for standing in fresh:
            ctx.store.add_intervention(run, standing.cap.id or 0, Effect.MONITORED)
        ctx.store.save_run(run)
    if run.status == RunStatus.RUNNING and (fresh or not run.message):
        run.message = messages.monitored(check.monitored, ctx.zone)
