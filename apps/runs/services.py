"""Changes to runs that do not come from a runner: edits of configuration, and voided reports."""

import itertools
from typing import Any

from django.dispatch import receiver

from apps.core.errors import Conflict, NotFound
from apps.core.validation import validate_and_save
from apps.limits.configuration import configuration_at
from apps.limits.windows import Calendar
from apps.runs.enforcement import consequences, ledger, reports
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.recount import rebuild_counters, rebuild_windows, sum_windows_ahead
from apps.runs.models import LedgerEntry, Run, RunStatus, VoidedReport
from apps.workspaces import signals
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.locks import LockState, held_lock, locked
from apps.workspaces.permissions import Permission

_TRANSACTIONS_IN_A_SWEEP = 10

# An estimate is taken back as a report would take it back, so that the real figure can still follow.
_REVERSALS: dict[str, LedgerEntry.Kind] = {
    LedgerEntry.Kind.REPORT: LedgerEntry.Kind.VOID,
    LedgerEntry.Kind.ESTIMATE: LedgerEntry.Kind.CORRECTION,
}


def release_waiting_runs(workspace_id: int) -> None:
    """For the sweep, which has other workspaces to see to. What it leaves is for the worker, or for the next sweep."""
    if all(work_on_backlog(workspace_id) for _ in range(_TRANSACTIONS_IN_A_SWEEP)):
        consequences.ask_the_worker(workspace_id)


def work_on_backlog(workspace_id: int) -> bool:
    """In one transaction. Returns whether there is more to do."""

    def work(ctx: RunContext) -> bool:
        consequences.follow_through(ctx)
        return ctx.has_backlog

    return RunContext.transact(workspace_id, work)


def rebuild_totals(workspace_id: int) -> None:
    with locked(workspace_id) as lock:
        rebuild_counters(lock)


def entries_to_void(run: Run, report_id: str) -> list[LedgerEntry]:
    """What still counts of a report: an entry for each model that ran."""
    found: list[LedgerEntry] = []
    for index in itertools.count():
        entries = list(LedgerEntry.objects.filter(run_id=run.pk, report_id=reports.share_id(report_id, index)))
        if not entries:
            break
        kinds = {entry.kind for entry in entries}
        found += [entry for entry in entries if entry.kind in _REVERSALS and _REVERSALS[entry.kind] not in kinds]
    if not index:
        raise NotFound(f"There is no report {report_id!r} of a run {run.external_id!r}.")
    if not found:
        raise Conflict(f"Report {report_id!r} has already been voided.")
    return found


def void_report(access: Access, run_id: str, report_id: str, reason: str) -> None:
    """Takes `usageLimit.edit` on the workspace: on a project it would let a lead refill their own budget."""

    def void(ctx: RunContext) -> None:
        run = ctx.store.run(run_id)
        if run is None:
            raise NotFound(f"There is no report {report_id!r} of a run {run_id!r}.")
        standing = entries_to_void(run, report_id)
        record = VoidedReport(
            workspace_id=run.workspace_id,
            project_id=run.project_id,
            run_external_id=run_id,
            report_id=report_id,
            tokens=sum(entry.tokens for entry in standing),
            cost=sum(entry.cost for entry in standing),
            reason=reason.strip(),
        )
        validate_and_save(record)
        for entry in standing:
            ledger.reverse(ctx, run, entry, _REVERSALS[entry.kind])

    with editing(access, Permission.LIMIT_EDIT) as access:
        RunContext.transact(access.workspace_id, void)


@receiver(signals.configuration_changed)
def _apply_edit(workspace_id: int, **_: Any) -> None:
    """Stops runs now, since each moment costs tokens. Releasing is left to a job."""
    runs = Run.objects.filter(workspace_id=workspace_id)
    if runs.filter(status__in=(RunStatus.RUNNING, RunStatus.ON_HOLD)).exists():
        RunContext.transact(workspace_id, consequences.follow_edit)
    if runs.filter(status=RunStatus.ON_HOLD).exists():
        consequences.mark_release_due(held_lock(workspace_id))


@receiver(signals.preparing)
def _compile_and_sum(lock: LockState, **_: Any) -> None:
    configuration = configuration_at(lock)
    if lock.totals_stale:
        sum_windows_ahead(lock.workspace_id, configuration.calendar)


@receiver(signals.calendar_changing)
def _sum_new_windows(workspace_id: int, timezone: str, week_start: str, **_: Any) -> None:
    sum_windows_ahead(workspace_id, Calendar(timezone, week_start))


@receiver(signals.calendar_changed)
def _recount_windows(workspace_id: int, **_: Any) -> None:
    rebuild_windows(held_lock(workspace_id))
