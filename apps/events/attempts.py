"""How webhooks and alerts alike are sent: each attempt with its claim, its log entry and the time of the next."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction

from apps.core import clock
from apps.core.database import release_connection
from apps.events import outbound
from apps.events.models import Outgoing

# Quick at first, since a released run's lease is running; then thinning out over two days.
RETRY_AFTER = [timedelta(seconds=s) for s in (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
_TURN_SECONDS = 5
_LOGGED_ATTEMPTS = 20


class Parcel(NamedTuple):
    outgoing: Outgoing
    send: Callable[[], int]  # returns the receiver's status code, or raises NotSent
    longest_seconds: float


def take_turn(parcels: Iterable[Parcel]) -> None:
    """Sends to one receiver. A turn is short, so that busy receivers cannot keep all the senders.

    It ends as soon as the receiver proves to be down, so a dead one costs an attempt a turn whatever its backlog.
    """
    deadline = time.monotonic() + _TURN_SECONDS
    for parcel in parcels:
        failure = _attempt(parcel)
        if (failure and failure.receiver_is_down) or time.monotonic() > deadline:
            return


def post_json(url: str, body: bytes, headers: Mapping[str, str]) -> int:
    release_connection()
    status, said = outbound.post(url, body, {"Content-Type": "application/json", "User-Agent": "Runcap", **headers})
    if not 200 <= status < 300:
        note = " Redirects are not followed." if 300 <= status < 400 else ""
        raise outbound.NotSent(f"Answered {status}.{note}", status, said)
    return status


def _attempt(parcel: Parcel) -> outbound.NotSent | None:
    """Does nothing if another worker is quicker."""
    if not _claim(parcel.outgoing, parcel.longest_seconds):
        return None
    at, began, failure = clock.now(), time.monotonic(), None
    try:
        answer: dict[str, Any] = {"status_code": parcel.send(), "error": None}
    except outbound.NotSent as error:
        answer, failure = {"status_code": error.status_code, "error": str(error)}, error
    attempt = {"at": at.isoformat(), **answer, "milliseconds": round(1000 * (time.monotonic() - began))}
    _record(parcel.outgoing, attempt, failure.body if failure else outbound.ResponseBody())
    return failure


def _claim(outgoing: Outgoing, seconds: float) -> bool:
    """If this process dies while sending, it falls due again by itself."""
    lost_after = clock.now() + timedelta(seconds=seconds + 5)
    unclaimed = type(outgoing)._default_manager.filter(pk=outgoing.pk, due_at=outgoing.due_at)
    with transaction.atomic():
        claimed = unclaimed.update(due_at=lost_after)
    outgoing.due_at = lost_after
    return bool(claimed)


def _record(outgoing: Outgoing, attempt: dict[str, Any], body: outbound.ResponseBody) -> None:
    row = type(outgoing)._default_manager.filter(pk=outgoing.pk)
    status, due_at = Outgoing.Status.DELIVERED, None
    if attempt["error"]:
        # Meanwhile it may have been given up, asked for again, or delivered by a worker that took this one for dead.
        row, status = row.filter(due_at=outgoing.due_at), Outgoing.Status.FAILED
        if outgoing.attempts < len(RETRY_AFTER):
            status, due_at = Outgoing.Status.PENDING, clock.now() + RETRY_AFTER[outgoing.attempts]
    log = [*outgoing.log, attempt][-_LOGGED_ATTEMPTS:]
    with transaction.atomic():
        row.update(
            status=status,
            due_at=due_at,
            attempts=outgoing.attempts + 1,
            log=log,
            response_body=body.text,
            response_is_private=body.is_private,
        )
