"""What a change means for other runs: a filled limit stops them, and a freed slot releases them.

One transaction deals with only so many runs. It leaves the rest as a backlog, marked by the lock's `release_due`, which
each later transaction works on first. Meanwhile no new run overtakes one that waits, and a run that asks for anything
is brought up to date before it is answered.
"""

from collections.abc import Collection, Iterable, Iterator

from apps.core.jobs import send_on_commit
from apps.limits.matrix import SPENDING_KINDS, Period, Scope
from apps.limits.meter import Meter
from apps.limits.rules import Cap
from apps.runs import rules
from apps.runs.enforcement import admission, lifecycle, queue
from apps.runs.enforcement.context import RunContext
from apps.runs.models import BacklogCursor, Run, RunStatus
from apps.workspaces.locks import Lock

_PAST_EVERY_ID = 2**63 - 1
_STOPPABLE = "status = 'running' AND NOT supervisor"


def follow_through(ctx: RunContext) -> None:
    """Called after each change, so that no run waits while there is room for it."""
    if ctx.filled_caps:
        stop_runs_under(ctx, ctx.filled_caps)
        ctx.filled_caps.clear()
    if not ctx.has_backlog:
        if ctx.lock.release_due and ctx.counters.available:
            _work_on_backlog(ctx)
        elif freed := {pk for pk in ctx.freed_projects if ctx.configuration.slot_caps(pk)}:
            # A slot of the plan's can go to any project.
            release_waiting_runs(ctx, None if ctx.configuration.plan_cap else freed)
    ctx.freed_projects.clear()


def before_command(ctx: RunContext, run: Run | None) -> None:
    """Each command adds a run to what the transaction may deal with, so that commands cannot outpace a backlog."""
    ctx.runs_left += 1
    if ctx.has_backlog and ctx.runs_left >= rules.MOST_RUNS_AT_ONCE:
        ctx.has_backlog = False
        follow_through(ctx)
    if ctx.has_backlog and run:
        _bring_up_to_date(ctx, run)


def follow_edit(ctx: RunContext) -> None:
    """It may have lowered a limit, turned it on, moved its window, or deleted a workflow."""
    cursor = BacklogCursor(ctx.lock.workspace_id)
    _stop_and_cancel(ctx, cursor)
    _keep(ctx, cursor)


def mark_release_due(lock: Lock) -> None:
    if not lock.release_due:
        lock.release_due = True
        ask_the_worker(lock.workspace_id)


def ask_the_worker(workspace_id: int) -> None:
    """It only makes a backlog go sooner, since the sweep works on it too."""
    send_on_commit("apps.runs.tasks.release_waiting_runs", workspace_id)


def stop_runs_under(ctx: RunContext, caps: Iterable[Cap]) -> None:
    for subject in dict.fromkeys(cap.subject for cap in caps):
        # A workflow's are found through its project, whose index leaves out finished runs.
        place = f"project_id = {subject.project_id}" if subject.project_id else f"workspace_id = {subject.id}"
        if subject.scope == Scope.WORKFLOW:
            place += f" AND {_in_workflows([subject.id])}"
        _bring_up_to_date_where(ctx, f"{place} AND {_STOPPABLE}")
    if ctx.has_backlog:  # any run may now be over a limit, however far the backlog had got
        BacklogCursor(ctx.lock.workspace_id).save()


def release_waiting_runs(ctx: RunContext, project_ids: Collection[int] | None = None) -> None:
    """Gives each free slot to the first run that can use it, in the given projects or in all."""
    if not ctx.counters.available:
        ctx.lock.release_due = True
        return
    for run in _as_many_as_allowed(ctx, queue.with_a_free_slot(ctx, project_ids)):
        admission.carry_out(ctx, run, admission.consider(ctx, run, is_next=True))


def stopping_caps(meter: Meter) -> tuple[list[Cap], list[Cap]]:
    """The limits that a running run may be over: those per period that are full, and those per run."""
    caps = [
        cap
        for cap in meter.configuration.caps.values()
        if cap.enabled and cap.kind in SPENDING_KINDS and cap.subject.scope != Scope.MODEL
    ]
    meter.load_caps(caps)
    full = [cap for cap in caps if cap.has_window and meter.standing(cap).is_full]
    return full, [cap for cap in caps if cap.period == Period.RUN]


def workflows_under(meter: Meter, caps: Iterable[Cap]) -> list[int]:
    subjects = {cap.subject for cap in caps}
    return [pk for pk, workflow in meter.configuration.workflows.items() if subjects.intersection(workflow.subjects)]


def _work_on_backlog(ctx: RunContext) -> None:
    workspace_id = ctx.lock.workspace_id
    cursor = BacklogCursor.objects.filter(pk=workspace_id).first() or BacklogCursor(workspace_id)
    _stop_and_cancel(ctx, cursor)  # a limit may also have filled while the totals could not be read
    if not ctx.has_backlog:
        release_waiting_runs(ctx)
    ctx.lock.release_due = ctx.has_backlog
    _keep(ctx, cursor)


def _keep(ctx: RunContext, cursor: BacklogCursor) -> None:
    if ctx.has_backlog:
        cursor.save()
    else:
        cursor.delete()


def _stop_and_cancel(ctx: RunContext, cursor: BacklogCursor) -> None:
    here = f"workspace_id = {ctx.lock.workspace_id}"
    running_after, waiting_after = cursor.running_after, cursor.waiting_after
    cursor.running_after = cursor.waiting_after = _PAST_EVERY_ID
    if running_after < _PAST_EVERY_ID and (over := _may_be_over_a_limit(ctx.meter)):
        cursor.running_after = _bring_up_to_date_where(ctx, f"{here} AND {_STOPPABLE} AND ({over})", running_after)
    deleted = [pk for pk, workflow in ctx.configuration.workflows.items() if workflow.deleted]
    if waiting_after < _PAST_EVERY_ID and deleted:
        condition = f"{here} AND status = 'on_hold' AND {_in_workflows(deleted)}"
        cursor.waiting_after = _bring_up_to_date_where(ctx, condition, waiting_after)


def _may_be_over_a_limit(meter: Meter) -> str:
    full, per_run = stopping_caps(meter)
    conditions = [_in_workflows(workflows)] if (workflows := workflows_under(meter, full)) else []
    for kind in {cap.kind for cap in per_run}:
        conditions.append(f"{kind.value} > {min(cap.maximum for cap in per_run if cap.kind == kind)}")
    return " OR ".join(conditions)


def _in_workflows(ids: Iterable[int]) -> str:
    """Adding 0 keeps the database from the workflow's index, which holds its finished runs too."""
    return f"workflow_id + 0 IN ({', '.join(map(str, ids))})"


def _bring_up_to_date_where(ctx: RunContext, condition: str, after: int = 0) -> int:
    """Returns the id after which runs remain to be looked at."""
    runs = ctx.store.runs_where(f"{condition} AND id > %s ORDER BY id LIMIT %s", after, ctx.runs_left + 1)
    is_all = len(runs) <= ctx.runs_left
    for run in _as_many_as_allowed(ctx, runs):
        _bring_up_to_date(ctx, run)
        after = run.pk
    return _PAST_EVERY_ID if is_all else after


def _bring_up_to_date(ctx: RunContext, run: Run) -> None:
    if run.status == RunStatus.ON_HOLD and ctx.workflow_of(run).deleted:
        lifecycle.cancel_with_workflow(ctx, run)
    else:
        lifecycle.stop_if_over(ctx, run)


def _as_many_as_allowed(ctx: RunContext, runs: Iterable[Run]) -> Iterator[Run]:
    for run in runs:
        if not ctx.runs_left:
            ctx.has_backlog = True
            mark_release_due(ctx.lock)
            return
        ctx.runs_left -= 1
        yield run
