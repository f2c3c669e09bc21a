"""Works every running total out again from the ledger, the open reservations and the runs."""

from itertools import pairwise

from django.db.models import BigIntegerField, Count, F, OuterRef, Q, Subquery, Sum
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.meter import Meter
from apps.limits.models import Total
from apps.limits.rules import Spend
from apps.limits.totals import Totals, touching_totals
from apps.runs.enforcement.counting import HOLDS_A_SLOT, count_executions, count_reserved, count_runs, count_spend
from apps.runs.models import Call, LedgerEntry, Run, RunStatus
from apps.workspaces.locks import Lock


def rebuild_totals(lock: Lock) -> None:
    with touching_totals():
        Total.objects.filter(workspace_id=lock.workspace_id).delete()
    _recount(lock).totals.flush()


def differences(lock: Lock) -> list[str]:
    """Each figure that is not what the ledger says. Past windows' totals are no longer figures."""
    meter = _recount(lock)
    current = set(meter.keys_of(meter.configuration.caps.values()))
    rows = Total.objects.filter(workspace_id=lock.workspace_id).values_list("key", "value", "ends_at")
    stored = {key: value for key, value, ends_at in rows if ends_at is None or key in current}
    found = [
        f"{key} is {stored.get(key, 0):,}, but should be {meter.totals.added.get(key, 0):,}"
        for key in sorted(stored.keys() | meter.totals.added.keys())
        if stored.get(key, 0) != meter.totals.added.get(key, 0)
    ]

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


def _recount(lock: Lock) -> Meter:
    meter = Meter(lock)
    meter.totals = Totals(lock.workspace_id)
    routes = meter.configuration.routes
    _recount_usage(meter)

    calls = Call.objects.filter(workspace_id=lock.workspace_id, due_at__isnull=False)
    reserved = calls.values_list("run__workflow", "llm_model").annotate(Sum("estimate"), Sum("cost"))
    for workflow_id, model_id, tokens, cost in reserved:
        count_reserved(meter, routes[workflow_id], model_id, Spend(tokens, cost))

    runs = Run.objects.filter(
        workspace_id=lock.workspace_id, status__in=[*HOLDS_A_SLOT, RunStatus.ON_HOLD], supervisor=False
    )
    for workflow_id, status, number, size in runs.values_list("workflow", "status").annotate(
        Count("pk"), Sum("payload_bytes")
    ):
        count_runs(meter, routes[workflow_id], status, number, size)
    return meter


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
            route = configuration.routes[workflow_id]
            count_spend(meter, route, model_id, Spend(tokens, cost), at=start, position=position)
            count_executions(meter, route, executions, at=start, position=position)

    # A day's limit was also counted for the other days of the month, and only in part.
    for key in meter.totals.added.keys() - set(meter.keys_of(caps)):
        del meter.totals.added[key]


def _first_position_of_stretch(creations: list[int], first: int = 0) -> str:
    """SQL that finds, by binary search, the first position after the last of `creations` before an entry."""
    if not creations:
        return str(first)
    middle = len(creations) // 2
    before = _first_position_of_stretch(creations[:middle], first)
    after = _first_position_of_stretch(creations[middle + 1 :], creations[middle] + 1)
    return f'CASE WHEN "position" <= {creations[middle]} THEN {before} ELSE {after} END'
