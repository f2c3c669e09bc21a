"""What ledger entries, reservations and runs add to the counters. The engine and the recount share it."""

from datetime import datetime

from apps.limits.configuration import CompiledWorkflow
from apps.limits.counters import reserved_counters, running_counter, waiting_bytes_counter, waiting_counter
from apps.limits.matrix import SPENDING_KINDS, Kind
from apps.limits.meter import Meter
from apps.limits.rules import Spend
from apps.runs.models import RunStatus

HOLDS_A_SLOT = (RunStatus.RUNNING, RunStatus.STOPPING)


def count_executions(meter: Meter, workflow: CompiledWorkflow, executions: int, *, at: datetime, position: int) -> None:
    for cap in workflow.caps:
        if cap.kind == Kind.EXECUTIONS:
            meter.count(cap, executions, at=at, position=position)


def count_spend(
    meter: Meter, workflow: CompiledWorkflow, model_id: int | None, spend: Spend, *, at: datetime, position: int
) -> None:
    configuration = meter.configuration
    for cap in (*workflow.caps, *configuration.caps_of(configuration.own_model(model_id))):
        if cap.kind in SPENDING_KINDS:
            meter.count(cap, spend.of(cap.kind), at=at, position=position)


def count_reserved(meter: Meter, workflow: CompiledWorkflow, model_id: int | None, spend: Spend) -> None:
    for subject in (*workflow.subjects, meter.configuration.own_model(model_id)):
        if subject:
            for kind, counter in reserved_counters(subject).items():
                meter.counters.hold(counter, getattr(spend, kind))


def count_runs(meter: Meter, workflow: CompiledWorkflow, status: str, runs: int, payload_bytes: int) -> None:
    """For runs that are not a supervisor's, which take no slot and never wait."""
    hold = meter.counters.hold
    if status in HOLDS_A_SLOT:
        hold(running_counter(meter.configuration.workspace), runs)
        hold(running_counter(workflow.project), runs)
    elif status == RunStatus.ON_HOLD:
        hold(waiting_counter(meter.configuration.workspace), runs)
        hold(waiting_counter(workflow.project), runs)
        hold(waiting_bytes_counter(workflow.project), payload_bytes)
