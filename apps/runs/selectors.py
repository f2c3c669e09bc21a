from collections.abc import Sequence
from copy import copy
from functools import reduce
from operator import or_

from django.db import connection
from django.db.models import F, QuerySet

from apps.limits.increases.selectors import refusal_checks
from apps.limits.meter import Meter, Reading
from apps.limits.rules import Cap, Subject
from apps.prices.rules import Estimated
from apps.runs import messages, rules
from apps.runs.answers import RunAnswer, answer_for
from apps.runs.enforcement import queue
from apps.runs.enforcement.admission import on_hold
from apps.runs.models import Intervention, LedgerEntry, Payload, Run, RunStatus
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one

_UNPRICED = f"FROM runs_ledgerentry WHERE workspace_id = %s AND cost_estimated = '{Estimated.NO_PRICE.value}'"
# One step through the index for each name, however many entries it has.
_NAMES_WITHOUT_A_PRICE = f"""
    WITH RECURSIVE seen(name) AS (
        SELECT min(model_name) {_UNPRICED}
        UNION ALL
        SELECT (SELECT min(model_name) {_UNPRICED} AND model_name > seen.name) FROM seen WHERE name IS NOT NULL
    )
    SELECT name FROM seen WHERE name IS NOT NULL LIMIT 1000
"""


def may_see_payload(access: Access, run: Run) -> bool:
    return access.has(Permission.RUN_EXECUTE, run.project_id) or access.has(Permission.RUN_MANAGE, run.project_id)


def run_by_id(access: Access, external_id: str) -> Run:
    run = one(Run.objects.filter(workspace_id=access.workspace_id, external_id=external_id), f"run {external_id!r}")
    if not may_see_payload(access, run):
        access.require(Permission.RUN_READ, run.project_id)
    return run


def payload_of(run: Run) -> str | None:
    return Payload.objects.filter(pk=run.pk).values_list("text", flat=True).first() if run.payload_bytes else None


def entries_of(run: Run) -> QuerySet[LedgerEntry]:
    """Its token entries, which is all of them but the one for its start."""
    return LedgerEntry.objects.filter(run=run, report_id__isnull=False)


def find_runs(
    access: Access,
    reading: Reading,
    *,
    statuses: Sequence[str] = (),
    project: str | Subject | None = None,
    workflow: str | Subject | None = None,
    reason: str | None = None,
) -> QuerySet[Run]:
    """A project or workflow that is named by slug includes deleted ones that had it."""
    access.require_anywhere(Permission.RUN_READ)
    matching = [
        each
        for each in reading.configuration.workflows.values()
        if access.has(Permission.RUN_READ, each.project.id)
        and project in (None, each.project, each.project.path)
        and workflow in (None, each.subject, each.path, each.path.partition("/")[2])
    ]
    # The range of ids and the list of statuses select nothing more, but let an index give the newest first.
    runs = Run.objects.filter(pk__gt=first_id(access.workspace_id), pk__lt=first_id(access.workspace_id + 1))
    if reason:
        runs = runs.filter(workspace_id=access.workspace_id, reason=reason)
    if workflow and (reason or (statuses and RunStatus.COMPLETED not in statuses)):
        # These are rare, and have their own indexes. Adding 0 keeps SQLite from the workflow's.
        runs = runs.alias(in_workflow=F("workflow_id") + 0).filter(
            in_workflow__in=[each.subject.id for each in matching]
        )
        runs = runs if reason else runs.filter(project_id__in={each.project.id for each in matching})
    elif workflow:
        runs = runs.filter(workflow_id__in=[each.subject.id for each in matching])
    elif project or not access.has(Permission.RUN_READ):
        runs = runs.filter(project_id__in={each.project.id for each in matching})
        statuses = statuses or RunStatus.values
    elif statuses:
        runs = runs.filter(workspace_id=access.workspace_id)
    return runs.filter(status__in=statuses) if statuses else runs


def unpriced_names(access: Access, reading: Reading) -> list[str]:
    """Reported names that were counted at the fallback rate, and still would be."""
    access.require(Permission.LIMIT_READ)
    with connection.cursor() as cursor:
        cursor.execute(_NAMES_WITHOUT_A_PRICE, [access.workspace_id] * 2)
        names = [name for (name,) in cursor.fetchall()]
    return [name for name in names if reading.configuration.prices.quote(name, reading.now).source == "fallback"]


def _sees_a_refusal(access: Access, cap: Cap) -> bool:
    may_see = (Permission.RUN_READ, Permission.RUN_EXECUTE, Permission.RUN_MANAGE)
    visible = reduce(or_, (access.rows_with(permission, "run__project_id") for permission in may_see))
    refusals = Intervention.objects.filter(visible, limit_id=cap.id or 0)
    return refusals.exclude(effect=Intervention.Effect.MONITORED).exists()


refusal_checks.append(_sees_a_refusal)


def describe(meter: Meter, runs: Sequence[Run]) -> list[RunAnswer]:
    """A run that is still waiting tells its place in line, and its limits as they stand now."""
    configuration = meter.configuration
    waiting = [run for run in runs if run.status == RunStatus.ON_HOLD]
    if not waiting:
        return [answer_for(run, configuration) for run in runs]

    meter.load_caps(cap for pk in {run.project_id for run in waiting} for cap in configuration.slot_caps(pk))
    positions = queue.positions(waiting)
    return [answer_for(as_it_waits(meter, run), configuration, positions.get(run.pk)) for run in runs]


def as_it_waits(meter: Meter, run: Run) -> Run:
    """A copy, if it is waiting, that gives the reason for which it waits now."""
    if run.status == RunStatus.ON_HOLD:
        check = rules.on_trigger([meter.standing(cap) for cap in meter.configuration.slot_caps(run.project_id)])
        if check.outcome != rules.Outcome.UNKNOWN:
            run, held = copy(run), on_hold(check, meter.configuration.calendar.zone)
            run.reason, run.message = held.reason, held.message
            run.limits = [messages.snapshot(standing) for standing in held.behind]
    return run
