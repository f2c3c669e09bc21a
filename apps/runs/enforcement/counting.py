"""What ledger entries, reservations and runs add to the running totals. The engine and the recount share it."""

from datetime import datetime

from apps.limits.configuration import WorkflowLimits
from apps.limits.matrix import SPENDING_KINDS, Kind
from apps.limits.meter import Meter
from apps.limits.rules import Spend
from apps.limits.totals import reserved_keys, running_key, waiting_bytes_key, waiting_key
from apps.runs.models import RunStatus

HOLDS_A_SLOT = (RunStatus.RUNNING, RunStatus.STOPPING)


def count_executions(meter: Meter, route: WorkflowLimits, executions: int, *, at: datetime, position: int) -> None:
    for cap in route.caps:
        if cap.kind == Kind.EXECUTIONS:
            meter.count(cap, executions, at=at, position=position)


def count_spend(
    meter: Meter, route: WorkflowLimits, model_id: int | None, spend: Spend, *, at: datetime, position: int
) -> None:
    configuration = meter.configuration
    for cap in (*route.caps, *configuration.caps_of(configuration.own_model(model_id))):
        if cap.kind in SPENDING_KINDS:
            meter.count(cap, spend.of(cap.kind), at=at, position=position)


def count_reserved(meter: Meter, route: WorkflowLimits, model_id: int | None, spend: Spend) -> None:
    for subject in (*route.subjects, meter.configuration.own_model(model_id)):
        if subject:
            for kind, key in reserved_keys(subject).items():
                meter.totals.add(key, getattr(spend, kind))


def count_runs(meter: Meter, route: WorkflowLimits, status: str, runs: int, payload_bytes: int) -> None:
    """For runs that are not a supervisor's, which take no slot and never wait."""
    totals = meter.totals
    if status in HOLDS_A_SLOT:
        totals.add(running_key(meter.configuration.workspace), runs)
        totals.add(running_key(route.project), runs)
    elif status == RunStatus.ON_HOLD:
        totals.add(waiting_key(meter.configuration.workspace), runs)
        totals.add(waiting_key(route.project), runs)
        totals.add(waiting_bytes_key(route.project), payload_bytes)
