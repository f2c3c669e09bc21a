"""Whether a run starts, waits or is skipped: when it is triggered, and again when a slot is free for it."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import msgspec

from apps.events.models import EventType
from apps.limits.rules import Standing
from apps.runs import messages, rules
from apps.runs.enforcement import events, lifecycle, queue
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.rules import LimitCheck, Outcome


class Admission(msgspec.Struct, frozen=True):
    status: RunStatus
    check: LimitCheck = rules.GO
    reason: Reason | None = None
    message: str = ""

    @property
    def behind(self) -> Sequence[Standing]:
        return self.check.behind if self.reason else ()

    @property
    def unchecked(self) -> bool:
        return self.status == RunStatus.RUNNING and self.check.outcome == Outcome.UNKNOWN


def consider(ctx: RunContext, run: Run, *, is_next: bool = False) -> Admission:
    """Changes nothing, so a dry run can stop here. `is_next` is for the run at the front of the queue."""
    if run.supervisor:
        return Admission(RunStatus.RUNNING)
    workflow = ctx.workflow_of(run)
    check = rules.on_trigger(ctx.standings(run, workflow.active_caps))
    if check.outcome == Outcome.GO and (is_next or not queue.would_overtake(ctx, workflow.project)):
        return Admission(RunStatus.RUNNING, check)
    if check.outcome == Outcome.REFUSE:
        return Admission(RunStatus.SKIPPED, check, Reason.LIMIT_FULL, messages.skipped(check.behind, ctx.zone))
    if check.outcome == Outcome.UNKNOWN:
        if ctx.configuration.refuses_unchecked:
            return Admission(RunStatus.SKIPPED, check, Reason.CHECK_FAILED, messages.CHECK_FAILED)
        return Admission(RunStatus.RUNNING, check, None, messages.WENT_UNCHECKED)

    if message := queue.why_full(ctx, workflow.project, run):
        return Admission(RunStatus.SKIPPED, check, Reason.QUEUE_FULL, message)
    return on_hold(check, ctx.zone)


def on_hold(check: LimitCheck, zone: ZoneInfo) -> Admission:
    if not check.behind:
        return Admission(RunStatus.ON_HOLD, check, Reason.PARALLEL_LIMIT, messages.WAITING_IN_QUEUE)
    only_the_plan = all(standing.cap.id is None for standing in check.behind)
    reason = Reason.PLAN_LIMIT if only_the_plan else Reason.PARALLEL_LIMIT
    return Admission(RunStatus.ON_HOLD, check, reason, messages.waiting(check.behind, zone))


def carry_out(ctx: RunContext, run: Run, admission: Admission) -> None:
    rejoins = lifecycle.lost_its_place(run)
    was_waiting, attended = rejoins or run.status == RunStatus.ON_HOLD, rejoins or run.due_at is not None
    run.unchecked = admission.unchecked
    lifecycle.move(ctx, run, admission.status, admission.reason, admission.message, admission.behind)
    lifecycle.note_monitored(ctx, run, admission.check)
    if run.status == RunStatus.SKIPPED:
        events.announce(ctx, EventType.RUN_SKIPPED, run)
    elif was_waiting and run.status == RunStatus.RUNNING:
        # An attended run has a process that will start it, so a dispatcher must not.
        events.announce(ctx, EventType.RUN_RELEASED, run, attended=attended)


def rejoin(ctx: RunContext, run: Run) -> None:
    """The waiter was only cut off. The line is in order of arrival, so the run has its old place again."""
    if ctx.workflow_of(run).deleted:
        lifecycle.cancel_with_workflow(ctx, run)
    else:
        carry_out(ctx, run, consider(ctx, run))
        lifecycle.start_lease(ctx, run)


def record_as_started(ctx: RunContext, run: Run) -> None:
    """For a run that went ahead while Runcap was out of reach. It is too late to refuse it, not to stop it."""
    run.unchecked = True
    lifecycle.move(ctx, run, RunStatus.RUNNING, None, messages.ARRIVED_UNCHECKED)
    lifecycle.stop_if_over(ctx, run)
