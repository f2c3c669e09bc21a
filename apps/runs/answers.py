"""A run as callers and pages see it."""

from datetime import datetime
from typing import Literal

import msgspec
from runcap_metering.rate_tables import Table

from apps.core import money
from apps.limits.configuration import Configuration
from apps.runs import messages
from apps.runs.models import Reason, Run, RunStatus

Directive = Literal["go", "wait", "stop"]
_DIRECTIVES: dict[str, Directive] = {RunStatus.RUNNING: "go", RunStatus.ON_HOLD: "wait"}


class LimitAsItStood(msgspec.Struct):
    id: int | None  # None for the plan's
    name: str
    kind: str
    scope: str
    subject: str | None
    period: str | None
    used: int | str | None  # a cost is a decimal string
    maximum: int | str
    resets_at: datetime | None


class LimitRoom(msgspec.Struct):
    """An enforced limit. A cost is in nano-dollars."""

    id: int
    name: str
    kind: str
    per_run: bool
    used: int
    maximum: int
    resets_at: datetime | None


class ModelRoom(msgspec.Struct):
    limits: list[LimitRoom]
    prices: list[Table]  # empty where no cost limit needs them


class Room(msgspec.Struct):
    limits: list[LimitRoom]
    models: dict[str, ModelRoom]


class RunAnswer(msgspec.Struct):
    id: str
    workflow: str
    status: RunStatus
    directive: Directive
    reason: Reason | None
    message: str
    limits: list[LimitAsItStood]
    monitored: list[LimitAsItStood]
    tokens: int
    cost: str
    queue_position: int | None
    unchecked: bool
    on_check_failure: Literal["allow", "refuse"]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    lease_expires_at: datetime | None
    stop_deadline: datetime | None
    # The id of the call or report that this answers, which the caller may have left to be generated.
    report_id: str | msgspec.UnsetType = msgspec.UNSET
    # For a call that gave its input and output apart: the output that is reserved for it.
    output_tokens: int | msgspec.UnsetType = msgspec.UNSET
    # For a call or a finish: whether a token or cost limit is enforced on it.
    capped: bool | msgspec.UnsetType = msgspec.UNSET
    room: Room | msgspec.UnsetType = msgspec.UNSET
    payload: msgspec.Raw | msgspec.UnsetType = msgspec.UNSET


def answer_for(run: Run, configuration: Configuration, queue_position: int | None = None) -> RunAnswer:
    return RunAnswer(
        id=run.external_id,
        workflow=configuration.workflows[run.workflow_id].path,
        status=run.status,  # type: ignore[arg-type]
        directive=_DIRECTIVES.get(run.status, "stop"),
        reason=run.reason,  # type: ignore[arg-type]
        message=f"{run.message} {messages.place_in_line(queue_position)}" if queue_position else run.message,
        limits=run.limits or [],
        monitored=run.monitored or [],
        tokens=run.tokens,
        cost=money.as_decimal(run.cost),
        queue_position=queue_position,
        unchecked=run.unchecked,
        on_check_failure="refuse" if configuration.refuses_unchecked else "allow",
        created_at=run.created_at,
        started_at=run.started_at,
        finished_at=run.finished_at,
        lease_expires_at=run.due_at if run.status == RunStatus.RUNNING else None,
        stop_deadline=run.due_at if run.status == RunStatus.STOPPING else None,
    )
