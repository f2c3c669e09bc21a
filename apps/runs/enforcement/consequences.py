"""What a change means for other runs: a filled limit stops them, and a freed slot releases them."""

from collections.abc import Collection, Iterable

from apps.limits.matrix import SPENDING_KINDS, Period, Scope
from apps.limits.rules import Cap
from apps.runs.enforcement import admission, lifecycle, queue
from apps.runs.enforcement.context import RunContext


def follow_through(ctx: RunContext) -> None:
    """Called after each change, so that no run ever waits while there is room for it."""
    if ctx.filled_caps:
        stop_runs_under(ctx, ctx.filled_caps)
        ctx.filled_caps.clear()
    if ctx.lock.release_due and ctx.counters.available:
        stop_runs_over_any_limit(ctx)  # a limit may have filled while the totals could not be read
        release_waiting_runs(ctx)
    elif freed := {pk for pk in ctx.freed_projects if ctx.configuration.slot_caps(pk)}:
        # A slot of the plan's can go to any project.
        release_waiting_runs(ctx, None if ctx.configuration.plan_cap else freed)
    ctx.freed_projects.clear()


def stop_runs_under(ctx: RunContext, caps: Iterable[Cap]) -> None:
    for cap in caps:
        for run in ctx.store.running_under(cap.subject):
            lifecycle.stop_if_over(ctx, run)


def stop_runs_over_any_limit(ctx: RunContext) -> None:
    """After an edit, which may have lowered a limit, turned it on, or moved its window."""
    caps = [
        cap
        for cap in ctx.configuration.caps.values()
        if cap.enabled and cap.kind in SPENDING_KINDS and cap.subject.scope != Scope.MODEL
    ]
    ctx.meter.load_caps(caps)
    stop_runs_under(ctx, (cap for cap in caps if cap.has_window and ctx.meter.standing(cap).is_full))
    for kind in SPENDING_KINDS:
        if per_run := [cap.maximum for cap in caps if cap.period == Period.RUN and cap.kind == kind]:
            for run in ctx.store.running_under(ctx.configuration.workspace, kind, more_than=min(per_run)):
                lifecycle.stop_if_over(ctx, run)


def release_waiting_runs(ctx: RunContext, project_ids: Collection[int] | None = None) -> None:
    """Gives each free slot to the first run that can use it, in the given projects or in all."""
    ctx.lock.release_due = not ctx.counters.available
    if ctx.counters.available:
        for run in queue.with_a_free_slot(ctx, project_ids):
            admission.carry_out(ctx, run, admission.consider(ctx, run))
