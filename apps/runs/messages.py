"""What a run says of itself, and its record of the limits behind that."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from django.contrib.humanize.templatetags.humanize import ordinal

from apps.limits.matrix import Kind, Period
from apps.limits.rules import Spend, Standing, allowance, amount, figure, in_api

_SPANS = {
    Period.DAY: "today",
    Period.WEEK: "this week",
    Period.MONTH: "this month",
    Period.RUN: "in this run",
    Period.NONE: "in parallel",
}

LEASE_EXPIRED = "Nothing was heard from the runner before its lease ran out. A heartbeat or a call resumes it."
LEFT_THE_LINE = "Nothing was heard from the runner while it waited. A heartbeat puts it back in its place in line."
WENT_UNCHECKED = "Going ahead unchecked: usage could not be read."
ARRIVED_UNCHECKED = "Started unchecked, while Runcap was out of reach."
CHECK_FAILED = "Not started: usage could not be read, and this workspace refuses unchecked runs. Try again shortly."
CALL_NOT_CHECKED = "Wait: usage could not be read, and this workspace refuses unchecked calls. Ask again shortly."
CALL_TOO_LOOSE = "Wait: there is little room for this call. Ask again with a closer bound on its input."
TOO_MANY_RESERVATIONS = "Wait: a run can have {:,} open reservations. Report an earlier call, and ask again."
WITHDRAWN = "Withdrawn by its runner before it started."
WAITING_IN_QUEUE = "Waiting in the queue: the runs that were triggered before it are being started."
WORKFLOW_DELETED = "Cancelled: its workflow was deleted."
REPORTED_FAILURE = "The runner reported a failure."


def snapshot(standing: Standing) -> dict[str, Any]:
    cap = standing.cap
    return {
        "id": cap.id,
        "name": cap.name,
        "kind": cap.kind.value,
        "scope": cap.subject.scope.value,
        "subject": cap.subject.path,
        "period": cap.period.value or None,
        "used": in_api(cap.kind, standing.used),
        "maximum": in_api(cap.kind, cap.maximum),
        "resets_at": standing.resets_at and standing.resets_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def _exactly(standing: Standing, count: int | None) -> str:
    """A fraction of a cent can be the whole reason for an answer."""
    return figure(standing.cap.kind, count or 0, exact=True)


def _position(standing: Standing, zone: ZoneInfo) -> str:
    cap = standing.cap
    if not standing.used and (cap.period == Period.RUN or standing.unavailable):
        return f"{cap.subject.label} allows {allowance(cap)}"
    used = _exactly(standing, standing.used)
    text = f"{cap.subject.label} is at {used} of {amount(cap.kind, cap.maximum)} {_SPANS[cap.period]}"
    if cap.id is None:
        text += f" ({cap.name})"
    if standing.resets_at:
        text += f" (resets {standing.resets_at.astimezone(zone).date()})"
    return text


def positions(standings: Sequence[Standing], zone: ZoneInfo) -> str:
    return " ".join(f"{_position(standing, zone)}." for standing in standings)


def _are_full(standings: Sequence[Standing]) -> str:
    return "1 limit is full" if len(standings) == 1 else f"{len(standings)} limits are full"


def _room(standing: Standing) -> str:
    return _exactly(standing, max(standing.cap.maximum - (standing.used or 0), 0))


def _estimate(standings: Sequence[Standing], estimate: Spend) -> str:
    tokens = amount(Kind.TOKENS, estimate.tokens)
    priced = any(standing.cap.kind == Kind.COST for standing in standings)
    return f"{tokens} ({amount(Kind.COST, estimate.cost)})" if priced else tokens


def skipped(standings: Sequence[Standing], zone: ZoneInfo) -> str:
    reset_helps = all(standing.cap.maximum for standing in standings)
    advice = "Try after the reset, or ask an admin for more." if reset_helps else "Ask an admin for more."
    return f"Not started: {_are_full(standings)}. {positions(standings, zone)} {advice}"


def waiting(standings: Sequence[Standing], zone: ZoneInfo) -> str:
    return f"Waiting for a slot: {positions(standings, zone)}"


def place_in_line(position: int) -> str:
    return f"This one is {ordinal(position)} in line."


def queue_full(project_label: str, runs: int, payload_bytes: int) -> str:
    return (
        f"Not started: the queue is full. {project_label} has {runs:,} runs On Hold, "
        f"with {payload_bytes // 2**20:,} MiB of payloads."
    )


def stopped(standings: Sequence[Standing], zone: ZoneInfo) -> str:
    return f"Stopped: {_are_full(standings)}. {positions(standings, zone)}"


def call_refused(standings: Sequence[Standing], estimate: Spend, zone: ZoneInfo) -> str:
    if not estimate.tokens:
        return stopped(standings, zone)
    rooms = " ".join(f"{_position(each, zone)}, which leaves room for {_room(each)}." for each in standings)
    return f"Stopped: the next call, estimated at {_estimate(standings, estimate)}, does not fit. {rooms}"


def call_delayed(standings: Sequence[Standing], estimate: Spend, zone: ZoneInfo) -> str:
    held = " ".join(
        f"{_position(each, zone)}, with {_exactly(each, each.reserved)} more reserved." for each in standings
    )
    return (
        f"Wait: this call, estimated at {_estimate(standings, estimate)}, fits only if calls under way "
        f"use less than they reserved. {held} Ask again shortly."
    )


def cut_short(output: int, wanted: int) -> str:
    return (
        f"An answer was cut short at {amount(Kind.TOKENS, output)}. "
        f"The call wanted up to {wanted:,}, but could reserve no more of the room under its limits."
    )


def monitored(standings: Sequence[Standing], zone: ZoneInfo) -> str:
    return f"Going ahead past a limit in monitor mode. {positions(standings, zone)}"


def stopped_by(actor_name: str, note: str | None, *, started: bool) -> str:
    verb = "Stopped" if started else "Cancelled"
    return f"{verb} by {actor_name}: {note}" if note else f"{verb} by {actor_name}."
