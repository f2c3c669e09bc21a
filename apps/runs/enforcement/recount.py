"""What the limits' counters should hold, by the ledger, the open reservations and the runs."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import pairwise

from cachetools import TTLCache
from django.db.models import Count, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from apps.core.clock import TOLERANCE
from apps.core.database import snapshot
from apps.core.errors import UsageUnavailable
from apps.core.expressions import LastPassed
from apps.counters import recount, totals
from apps.counters.counter import Counter
from apps.counters.recount import Recount
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.meter import Meter
from apps.limits.rules import Spend
from apps.limits.windows import Calendar
from apps.runs.enforcement.counting import HOLDS_A_SLOT, count_executions, count_reserved, count_runs, count_spend
from apps.runs.models import BacklogCursor, Call, LastSweep, LedgerEntry, PendingClockStep, Run, RunStatus
from apps.workspaces.locks import Lock, LockState, first_id, peek

# By `_basis_of_sums`: the ledger's last id when the windows were summed, and their sums.
_summed_ahead: TTLCache[Hashable, tuple[int, dict[Counter, int]]] = TTLCache(maxsize=64, ttl=30)
_summed_ahead_mutex = threading.Lock()


def rebuild_counters(lock: Lock, *other_sources: Callable[[LockState], Recount]) -> bool:
    """Returns whether it could. Until it can, the totals stay marked as stale."""
    lock.totals_stale = True
    with suppress(UsageUnavailable), lock.savepoint():
        recount.rebuild(lock, partial(recount_runs, with_sums_made_ahead=True), *other_sources)
        BacklogCursor.objects.filter(pk=lock.workspace_id).delete()  # it was not kept up with limits that filled
        lock.totals_stale, lock.release_due = False, True
    return not lock.totals_stale


def sum_windows_ahead(workspace_id: int, calendar: Calendar) -> None:
    """Reads the ledger without the lock, so that a rebuild has only the newer entries to add."""
    with snapshot():
        meter = Meter(lock := peek(workspace_id))
        meter.configuration = copy(meter.configuration)
        meter.configuration.calendar = calendar
        is_ahead = lock.latest_time > (lock.now + TOLERANCE).timestamp()
        if is_ahead or PendingClockStep.objects.filter(workspace_id=workspace_id).exists():
            return  # entries are about to be given other times
        basis = _basis_of_sums(meter)
        with _summed_ahead_mutex:
            if basis in _summed_ahead:
                return
        # Adding 0 keeps the database to the index of times.
        entries = LedgerEntry.objects.alias(number=F("pk") + 0).filter(number__lte=lock.last_id)
        _recount_usage(meter, entries.filter(workspace_id=workspace_id))
    with _summed_ahead_mutex:
        _summed_ahead[basis] = lock.last_id, meter.counters.settled_changes


def rebuild_windows(lock: Lock) -> None:
    """After a change of calendar. If the totals cannot be used, it marks them as stale."""
    if lock.totals_stale:
        return
    meter = Meter(lock)
    _recount_usage(meter, _not_summed_ahead(meter))
    try:
        with lock.savepoint():
            totals.clear(lock.workspace_id, only_windows=True)
            meter.counters.flush(lock)
    except UsageUnavailable:
        lock.totals_stale = True


def _not_summed_ahead(meter: Meter) -> QuerySet[LedgerEntry]:
    """Gives the meter any sums that were made ahead, and returns the entries that are not in them."""
    workspace_id, basis = meter.configuration.workspace_id, _basis_of_sums(meter)
    with _summed_ahead_mutex:
        summed = _summed_ahead.pop(basis, None)
    if not summed:
        return LedgerEntry.objects.filter(workspace_id=workspace_id)
    last_id, sums = summed
    meter.counters.settled_changes.update(sums)
    return LedgerEntry.objects.filter(pk__gt=last_id, pk__lt=first_id(workspace_id + 1))


def _basis_of_sums(meter: Meter) -> Hashable:
    """What a limit counts never changes, and old entries move only when the clock is corrected."""
    windows = frozenset(counter for counter in meter.counters_of(meter.configuration.caps.values()) if counter.window)
    return windows, str(LastSweep.objects.values_list("steps", flat=True).first())


def differences(lock: LockState, *other_recounts: Recount) -> list[str]:
    """Each figure of a counter or a run that is not what the records say."""
    found = recount.differences(lock, recount_runs(lock), *other_recounts)
    entries = LedgerEntry.objects.filter(run=OuterRef("pk"), report_id__isnull=False)
    calls = Call.objects.filter(run=OuterRef("pk"), due_at__isnull=False)
    for figure, rows_of_run, amount in (
        ("tokens", entries, Sum("tokens")),
        ("cost", entries, Sum("cost")),
        ("reserved", calls, Sum("estimate")),
        ("reserved_cost", calls, Sum("cost")),
        ("open_reservations", calls, Count("pk")),
    ):
        total = Coalesce(Subquery(rows_of_run.values("run").annotate(sum=amount).values("sum")), 0)
        runs = Run.objects.filter(workspace_id=lock.workspace_id).annotate(counted=total)
        found += [
            f"run {run_id}: {figure} is {value:,}, but should be {counted:,}"
            for run_id, value, counted in runs.exclude(counted=F(figure)).values_list("external_id", figure, "counted")
        ]
    return found


def recount_runs(lock: LockState, *, with_sums_made_ahead: bool = False) -> Recount:
    meter = Meter(lock)
    workflows = meter.configuration.workflows
    ledger = LedgerEntry.objects.filter(workspace_id=lock.workspace_id)
    _recount_usage(meter, _not_summed_ahead(meter) if with_sums_made_ahead else ledger)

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


def _recount_usage(meter: Meter, ledger: QuerySet[LedgerEntry]) -> None:
    """Sums the ledger in groups that no limit's creation and no window's edge divides."""
    configuration = meter.configuration
    caps = [cap for cap in configuration.caps.values() if cap.has_window]
    periods = {cap.period for cap in caps}.intersection(CALENDAR_PERIODS)
    windows = [configuration.calendar.window(period, meter.now) for period in periods]
    edges = sorted({edge for window in windows for edge in (window.start, window.end)})
    firsts = sorted({0, *(cap.counts_after + 1 for cap in caps)})  # the first position of each stretch

    for start, end in pairwise(edges):
        entries = ledger.filter(counted_at__gte=start, counted_at__lt=end)
        groups = entries.annotate(stretch=LastPassed("position", firsts)).values_list(
            "workflow", "llm_model", "stretch"
        )
        for workflow_id, model_id, stretch, tokens, cost, executions in groups.annotate(
            Sum("tokens"), Sum("cost"), executions=Count("pk", filter=Q(kind=LedgerEntry.Kind.EXECUTION))
        ):
            workflow, position = configuration.workflows[workflow_id], firsts[stretch]
            count_spend(meter, workflow, model_id, Spend(tokens, cost), at=start, position=position)
            count_executions(meter, workflow, executions, at=start, position=position)

    # A day's limit was also counted for the other days of the month, and only in part.
    for counter in meter.counters.settled_changes.keys() - meter.counters_of(caps):
        del meter.counters.settled_changes[counter]
