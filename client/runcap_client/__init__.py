"""Makes a job obey the limits of a Runcap server."""

from runcap_client.aio import AsyncCall, AsyncDecision, AsyncRun, AsyncRuncap
from runcap_client.calls import Call
from runcap_client.client import Runcap
from runcap_client.decisions import Decision
from runcap_client.errors import (
    ApiError,
    Blocked,
    Busy,
    Conflict,
    NoRun,
    NotMetered,
    RuncapError,
    SetupError,
    Skipped,
    Stopped,
    Unreachable,
    WaitTimeout,
)
from runcap_client.runs import Run
from runcap_client.states import DecisionState, RunState

__all__ = [
    "ApiError",
    "AsyncCall",
    "AsyncDecision",
    "AsyncRun",
    "AsyncRuncap",
    "Blocked",
    "Busy",
    "Call",
    "Conflict",
    "Decision",
    "DecisionState",
    "NoRun",
    "NotMetered",
    "Run",
    "RunState",
    "Runcap",
    "RuncapError",
    "SetupError",
    "Skipped",
    "Stopped",
    "Unreachable",
    "WaitTimeout",
]
