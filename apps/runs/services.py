"""Changes to runs that do not come from a runner: edits of configuration, and voided reports."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.dispatch import receiver

from apps.core.errors import Conflict, NotFound
from apps.core.jobs import nudge
from apps.core.validation import check
from apps.runs import bodies, messages
from apps.runs.answers import RunAnswer
from apps.runs.engine import consequences, handlers, ledger, lifecycle, reports
from apps.runs.engine.book import Book
from apps.runs.models import LedgerEntry, Reason, Run, RunStatus, VoidedReport
from apps.workflows.models import Workflow
from apps.workspaces import signals
from apps.workspaces.access import Access, confirmed
from apps.workspaces.editing import editing
from apps.workspaces.locks import Lock, locked, peek, transact
from apps.workspaces.permissions import Permission

T = TypeVar("T")

# An estimate is taken back as a report would take it back, so that the real figure can still follow.
_REVERSALS: dict[str, LedgerEntry.Kind] = {
    LedgerEntry.Kind.REPORT: LedgerEntry.Kind.VOID,
    LedgerEntry.Kind.ESTIMATE: LedgerEntry.Kind.CORRECTION,
}


def with_book(workspace_id: int, work: Callable[[Book], T]) -> T:
    def open_and_flush(lock: Lock) -> T:
        book = Book(lock)
        result = work(book)
        book.flush()
        return result

    return transact(workspace_id, open_and_flush)


def release_waiting_runs(workspace_id: int) -> None:
    with_book(workspace_id, consequences.follow_through)


def rebuild_totals(workspace_id: int) -> None:
    with locked(workspace_id) as lock:
        lock.totals_stale = True
        Book(lock)  # opening it rebuilds stale totals


def stop_run(access: Access, run_id: str, message: str | None) -> RunAnswer:
    """For a caller that holds the lock, and so cannot join the runners' shared transaction."""

    def stop(book: Book) -> RunAnswer:
        run = book.store.run(run_id)
        if run is None:
            raise NotFound(f"There is no run {run_id!r}.")
        return handlers.stop(book, confirmed(access, book.lock), run, bodies.Stop(message=message))

    return with_book(access.workspace_id, stop)


def void_report(access: Access, run_id: str, report_id: str, reason: str) -> None:
    """Takes `usageLimit.edit` on the workspace: on a project it would let a lead refill their own budget."""

    def void(book: Book) -> None:
        run = book.store.run(run_id)
        if run is None or not book.store.report(run, report_id)[1]:
            raise NotFound(f"There is no report {report_id!r} of a run {run_id!r}.")
        ids = [report_id, *reports.further_shares(book, run, report_id)]
        standing = [entry for each in ids if (entry := _still_counted(book.store.report(run, each)[1]))]
        if not standing:
            raise Conflict(f"Report {report_id!r} has already been voided.")
        record = VoidedReport(
            workspace_id=run.workspace_id,
            project_id=run.project_id,
            run_external_id=run_id,
            report_id=report_id,
            tokens=sum(entry.tokens for entry in standing),
            cost=sum(entry.cost for entry in standing),
            reason=reason.strip(),
        )
        check(record)
        record.save()
        for entry in standing:
            ledger.reverse(book, run, entry, _REVERSALS[entry.kind])

    with editing(access) as access:
        access.require(Permission.LIMIT_EDIT)
        with_book(access.workspace_id, void)


def _still_counted(entries: list[LedgerEntry]) -> LedgerEntry | None:
    """Of the entries under one id."""
    kinds = {entry.kind for entry in entries}
    return next((entry for entry in entries if entry.kind in _REVERSALS and _REVERSALS[entry.kind] not in kinds), None)


@receiver(signals.configuration_changed)
def _apply_edit(workspace_id: int, **_: Any) -> None:
    """Stops runs now, since each moment costs tokens. Releasing can be long work, and is left to a job."""
    runs = Run.objects.filter(workspace_id=workspace_id)
    if runs.filter(status=RunStatus.RUNNING).exists():
        with_book(workspace_id, consequences.stop_runs_over_any_limit)
    if runs.filter(status=RunStatus.ON_HOLD).exists():
        peek(workspace_id).release_due = True
        nudge("apps.runs.tasks.release_waiting_runs", workspace_id)


@receiver(signals.calendar_changed)
def _recount_windows(workspace_id: int, **_: Any) -> None:
    rebuild_totals(workspace_id)


@receiver(signals.removing, sender=Workflow)
def _cancel_waiting_runs(instance: Workflow, **_: Any) -> None:
    waiting = Run.objects.filter(project_id=instance.project_id, status=RunStatus.ON_HOLD, workflow=instance)

    def cancel(book: Book) -> None:
        for run in book.store.runs_by_id(run_ids):
            lifecycle.move(book, run, RunStatus.CANCELLED, Reason.WITHDRAWN, messages.WORKFLOW_DELETED)

    if run_ids := list(waiting.values_list("pk", flat=True)):
        with_book(instance.workspace_id, cancel)
