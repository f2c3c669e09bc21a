"""Whether a run starts, waits or is skipped: when it is triggered, and again when its turn comes."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import msgspec

from apps.events.models import EventType
from apps.limits.rules import Standing
from apps.limits.totals import waiting_bytes_key, waiting_key
from apps.runs import messages, rules
from apps.runs.enforcement import events, lifecycle
from apps.runs.enforcement.book import Book
from apps.runs.models import Reason, Run, RunStatus
from apps.runs.rules import Outcome, Verdict


class Admission(msgspec.Struct, frozen=True):
    status: RunStatus
    verdict: Verdict = rules.GO
    reason: Reason | None = None
    message: str = ""

    @property
    def behind(self) -> Sequence[Standing]:
        return self.verdict.behind if self.reason else ()

    @property
    def unchecked(self) -> bool:
        return self.status == RunStatus.RUNNING and self.verdict.outcome == Outcome.UNKNOWN


def consider(book: Book, run: Run) -> Admission:
    """Changes nothing, so a dry run can stop here."""
    if run.supervisor:
        return Admission(RunStatus.RUNNING)
    route = book.route(run)
    verdict = rules.on_trigger(book.standings(run, route.active_caps))
    if verdict.outcome == Outcome.GO:
        return Admission(RunStatus.RUNNING, verdict)
    if verdict.outcome == Outcome.REFUSE:
        return Admission(RunStatus.SKIPPED, verdict, Reason.LIMIT_FULL, messages.skipped(verdict.behind, book.zone))
    if verdict.outcome == Outcome.UNKNOWN:
        if book.configuration.refuses_unchecked:
            return Admission(RunStatus.SKIPPED, verdict, Reason.CHECK_FAILED, messages.CHECK_FAILED)
        return Admission(RunStatus.RUNNING, verdict, None, messages.WENT_UNCHECKED)

    if book.totals.available:
        keys = waiting_key(route.project), waiting_bytes_key(route.project)
        book.totals.load(keys)
        waiting, size = (book.totals[key] for key in keys)
        if waiting >= rules.MOST_WAITING_RUNS or size + run.payload_bytes > rules.MOST_WAITING_BYTES:
            message = messages.queue_full(route.project.label, waiting, size)
            return Admission(RunStatus.SKIPPED, verdict, Reason.QUEUE_FULL, message)
    return on_hold(verdict, book.zone)


def on_hold(verdict: Verdict, zone: ZoneInfo) -> Admission:
    only_the_plan = all(standing.cap.id is None for standing in verdict.behind)
    reason = Reason.PLAN_LIMIT if only_the_plan else Reason.PARALLEL_LIMIT
    return Admission(RunStatus.ON_HOLD, verdict, reason, messages.waiting(verdict.behind, zone))


def carry_out(book: Book, run: Run, admission: Admission) -> None:
    rejoins = lifecycle.lost_its_place(run)
    was_waiting, attended = rejoins or run.status == RunStatus.ON_HOLD, rejoins or run.due_at is not None
    run.unchecked = admission.unchecked
    lifecycle.move(book, run, admission.status, admission.reason, admission.message, admission.behind)
    lifecycle.note_monitored(book, run, admission.verdict)
    if run.status == RunStatus.SKIPPED:
        events.announce(book, EventType.RUN_SKIPPED, run)
    elif was_waiting and run.status == RunStatus.RUNNING:
        # An attended run has a process that will start it, so a dispatcher must not.
        events.announce(book, EventType.RUN_RELEASED, run, attended=attended)


def rejoin(book: Book, run: Run) -> None:
    """The waiter was only cut off. The line is in order of arrival, so the run has its old place again."""
    if book.route(run).deleted:
        lifecycle.move(book, run, RunStatus.CANCELLED, Reason.WITHDRAWN, messages.WORKFLOW_DELETED)
    else:
        carry_out(book, run, consider(book, run))
        lifecycle.start_lease(book, run)


def record_as_started(book: Book, run: Run) -> None:
    """For a run that went ahead while Runcap was out of reach. It is too late to refuse it, not to stop it."""
    run.unchecked = True
    lifecycle.move(book, run, RunStatus.RUNNING, None, messages.ARRIVED_UNCHECKED)
    lifecycle.stop_if_over(book, run)
