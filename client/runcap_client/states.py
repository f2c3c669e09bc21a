"""The states of runs and decisions, as the server returns them. Fields that a newer server adds are left out."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Directive = Literal["go", "wait", "stop"]


class RunState(NamedTuple):
    id: str
    status: str
    directive: Directive
    reason: str | None = None
    message: str = ""
    limits: Sequence[Json] = ()
    monitored: Sequence[Json] = ()
    tokens: int = 0
    queue_position: int | None = None
    unchecked: bool = False
    stop_deadline: str | None = None
    capped: bool = False  # known after a call or the finish


class DecisionState(NamedTuple):
    id: str
    action: str
    attributes: Mapping[str, Any]
    result: str
    directive: Directive
    state: str
    message: str
    policies: Mapping[str, Any]


def run_state(body: Json) -> RunState:
    return RunState(**{name: body[name] for name in RunState._fields if name in body})


def decision_state(body: Json) -> DecisionState:
    return DecisionState(*(body[name] for name in DecisionState._fields))
