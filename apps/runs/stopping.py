"""How many runs an edit stops, so that a page can ask before it saves."""

from collections.abc import Callable

from django.db import transaction
from django.db.models import Exists, OuterRef

from apps.limits.matrix import Mode, Scope
from apps.limits.meter import Reading
from apps.runs.models import Call, LedgerEntry, Reason, Run, RunStatus
from apps.ui.confirming import stop_counters


def count_stops(workspace_id: int) -> Callable[[], int]:
    """Call it under the lock before the edit, and call its result after."""
    runs = Run.objects.filter(workspace_id=workspace_id)
    running = runs.filter(status=RunStatus.RUNNING, supervisor=False)
    if not running.exists():
        return lambda: 0

    def stopping() -> int:
        # Not filtered by reason, whose index holds every run that a limit has ever stopped.
        return list(runs.filter(status=RunStatus.STOPPING).values_list("reason", flat=True)).count(
            Reason.STOPPED_BY_LIMIT
        )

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
