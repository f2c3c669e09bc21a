"""How many runs an edit stops, so that a page can ask before it saves."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from apps.limits.matrix import Mode, Period, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Spend
from apps.runs.enforcement.consequences import stopping_caps, workflows_under
from apps.runs.models import BacklogCursor, Call, LedgerEntry, Reason, Run, RunStatus
from apps.ui.confirming import stop_counters


def count_stops(workspace_id: int) -> Callable[[], int]:
    """Call it under the lock before the edit, and call its result after."""
    runs = Run.objects.filter(workspace_id=workspace_id)
    running = runs.filter(status=RunStatus.RUNNING, supervisor=False)
    if not running.exists():
        return lambda: 0

    def stopping() -> int:
        # Not filtered by reason, whose index holds every run that a limit has ever stopped.
        by_limits = Count("pk", filter=Q(reason=Reason.STOPPED_BY_LIMIT))
        count: int = runs.filter(status=RunStatus.STOPPING).aggregate(count=by_limits)["count"]
        return count + _left_to_stop(workspace_id, running)

    already_stopping, already_full = stopping(), _full_models(workspace_id)

    def stopped() -> int:
        count = stopping() - already_stopping
        # A model's limit stops a run at its next call to that model, which those that have used it will make.
        if filled := _full_models(workspace_id) - already_full:
            use = {"run": OuterRef("pk"), "llm_model_id__in": filled}
            reported = LedgerEntry.objects.filter(**use, report_id__isnull=False)
            count += running.filter(Exists(reported) | Exists(Call.objects.filter(**use))).count()
        return count

    return stopped


def _left_to_stop(workspace_id: int, running: QuerySet[Run]) -> int:
    """Those that are over a limit, and that a backlog has yet to reach."""
    if not BacklogCursor.objects.filter(pk=workspace_id).exists():
        return 0
    reading = Reading(workspace_id)
    full, per_run = ([cap for cap in caps if cap.mode == Mode.ENFORCE] for caps in stopping_caps(reading))
    running = running.alias(in_workflow=F("workflow_id") + 0)  # not through its index, which has every finished run
    under_full = Q(in_workflow__in=workflows_under(reading, full))
    others = running.exclude(under_full).filter(in_workflow__in=workflows_under(reading, per_run))
    return running.filter(under_full).count() + sum(
        any(
            cap.period == Period.RUN
            and cap.mode == Mode.ENFORCE
            and (start or 0) > cap.counts_after
            and Spend(tokens, cost).of(cap.kind) > cap.maximum
            for cap in reading.configuration.workflows[workflow_id].spending_caps
        )
        for workflow_id, start, tokens, cost in others.values_list("workflow_id", "start_position", "tokens", "cost")
    )


def _full_models(workspace_id: int) -> set[int]:
    reading = Reading(workspace_id)
    caps = [
        cap
        for cap in reading.configuration.caps.values()
        if cap.subject.scope == Scope.MODEL and cap.enabled and cap.mode == Mode.ENFORCE
    ]
    # On PostgreSQL, totals that cannot be read would otherwise spoil the form's whole transaction.
    with transaction.atomic():
        standings = reading.standings(caps)
        transaction.set_rollback(not reading.counters.available)
    return {standing.cap.subject.id for standing in standings if standing.is_full}


stop_counters.append(count_stops)
