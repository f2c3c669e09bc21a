"""What the limits' counters should hold, by the ledger, the open reservations and the runs."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from django.db.models import BigIntegerField, Count, F, OuterRef, Q, Subquery, Sum
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from apps.core.errors import UsageUnavailable
from apps.counters import recount
from apps.counters.recount import Recount
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.meter import Meter
from apps.limits.rules import Spend
from apps.runs.enforcement.counting import HOLDS_A_SLOT, count_executions, count_reserved, count_runs, count_spend
from apps.runs.models import BacklogCursor, Call, LedgerEntry, Run, RunStatus
from apps.workspaces.locks import Lock, LockState


def rebuild_counters(lock: Lock, *other_sources: Callable[[LockState], Recount]) -> bool:
    """Returns whether it could. Until it can, the totals stay marked as stale."""
    lock.totals_stale = True
    with suppress(UsageUnavailable), lock.savepoint():
        recount.rebuild(lock, recount_runs, *other_sources)
        BacklogCursor.objects.filter(pk=lock.workspace_id).delete()  # it was not kept up with limits that filled
        lock.totals_stale, lock.release_due = False, True
    return not lock.totals_stale


def differences(lock: LockState, *other_recounts: Recount) -> list[str]:
    """Each figure of a counter or a run that is not what the records say."""
    found = recount.differences(lock, recount_runs(lock), *other_recounts)
    entries = LedgerEntry.objects.filter(run=OuterRef("pk"), report_id__isnull=False)
    calls = Call.objects.filter(run=OuterRef("pk"), due_at__isnull=False)
    for figure, rows_of_run, amount in (
        ("tokens", entries, "tokens"),
        ("cost", entries, "cost"),
        ("reserved", calls, "estimate"),
        ("reserved_cost", calls, "cost"),
    ):
        total = Coalesce(Subquery(rows_of_run.values("run").annotate(sum=Sum(amount)).values("sum")), 0)
        runs = Run.objects.filter(workspace_id=lock.workspace_id).annotate(counted=total)
        found += [
            f"run {run_id}: {figure} is {value:,}, but should be {counted:,}"
            for run_id, value, counted in runs.exclude(counted=F(figure)).values_list("external_id", figure, "counted")
        ]
    return found


def recount_runs(lock: LockState) -> Recount:
    meter = Meter(lock)
    workflows = meter.configuration.workflows
    _recount_usage(meter)

    calls = Call.objects.filter(workspace_id=lock.workspace_id, due_at__isnull=False)
    reserved = calls.values_list("run__workflow", "llm_model").annotate(Sum("estimate"), Sum("cost"))
    for workflow_id, model_id, tokens, cost in reserved:
        count_reserved(meter, workflows[workflow_id], model_id, Spend(tokens, cost))

    runs = Run.objects.filter(
        workspace_id=lock.workspace_id, status__in=[*HOLDS_A_SLOT, RunStatus.ON_HOLD], supervisor=False
    )
    for workflow_id, status, number, size in runs.values_list("workflow", "status").annotate(
        Count("pk"), Sum("payload_bytes")
    ):
        count_runs(meter, workflows[workflow_id], status, number, size)
    return Recount(meter.counters, meter.counters_of(meter.configuration.caps.values()))


def _recount_usage(meter: Meter) -> None:
    """Sums the ledger in groups that no limit's creation and no window's edge divides."""
    configuration = meter.configuration
    caps = [cap for cap in configuration.caps.values() if cap.has_window]
    periods = {cap.period for cap in caps}.intersection(CALENDAR_PERIODS)
    windows = [configuration.calendar.window(period, meter.now) for period in periods]
    edges = sorted({edge for window in windows for edge in (window.start, window.end)})
    stretch = RawSQL(_first_position_of_stretch(sorted({cap.counts_after for cap in caps})), [], BigIntegerField())

    for start, end in pairwise(edges):
        entries = LedgerEntry.objects.filter(
            workspace_id=configuration.workspace_id, counted_at__gte=start, counted_at__lt=end
        )
        groups = entries.annotate(stretch=stretch).values_list("workflow", "llm_model", "stretch")
        for workflow_id, model_id, position, tokens, cost, executions in groups.annotate(
            Sum("tokens"), Sum("cost"), executions=Count("pk", filter=Q(kind=LedgerEntry.Kind.EXECUTION))
        ):
            workflow = configuration.workflows[workflow_id]
            count_spend(meter, workflow, model_id, Spend(tokens, cost), at=start, position=position)
            count_executions(meter, workflow, executions, at=start, position=position)

    # A day's limit was also counted for the other days of the month, and only in part.
    for counter in meter.counters.settled_changes.keys() - meter.counters_of(caps):
        del meter.counters.settled_changes[counter]


def _first_position_of_stretch(creations: list[int], first: int = 0) -> str:
    """SQL that finds, by binary search, the first position after the last of `creations` before an entry."""
    if not creations:
        return str(first)
    middle = len(creations) // 2
    before = _first_position_of_stretch(creations[:middle], first)
    after = _first_position_of_stretch(creations[middle + 1 :], creations[middle] + 1)
    return f'CASE WHEN "position" <= {creations[middle]} THEN {before} ELSE {after} END'
