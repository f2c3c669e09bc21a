"""Delivery attempts, for webhooks and alerts alike: claim the row, send, log the outcome and set the next attempt."""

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
_BATCH_SECONDS = 5
_LOGGED_ATTEMPTS = 20


class DeliveryAttempt(NamedTuple):
    outgoing: Outgoing
    send: Callable[[], int]  # returns the receiver's status code, or raises NotSent
    timeout_seconds: float


def send_batch(attempts: Iterable[DeliveryAttempt]) -> None:
    """Sends to one receiver for a few seconds at most, so that busy receivers cannot keep all the worker's threads.

    It stops as soon as the receiver proves to be down, so that costs one attempt however long its backlog is.
    """
    deadline = time.monotonic() + _BATCH_SECONDS
    for attempt in attempts:
        failure = _make(attempt)
        if (failure and failure.receiver_is_down) or time.monotonic() > deadline:
            return


def post_json(url: str, body: bytes, headers: Mapping[str, str]) -> int:
    release_connection()
    status, said = outbound.post(url, body, {"Content-Type": "application/json", "User-Agent": "Runcap", **headers})
    if not 200 <= status < 300:
        note = " Redirects are not followed." if 300 <= status < 400 else ""
        raise outbound.NotSent(f"Answered {status}.{note}", status, said)
    return status


def _make(attempt: DeliveryAttempt) -> outbound.NotSent | None:
    """Does nothing if another worker has claimed the row first."""
    if not _claim(attempt.outgoing, attempt.timeout_seconds):
        return None
    at, began, failure = clock.now(), time.monotonic(), None
    try:
        answer: dict[str, Any] = {"status_code": attempt.send(), "error": None}
    except outbound.NotSent as error:
        answer, failure = {"status_code": error.status_code, "error": str(error)}, error
    log_entry = {"at": at.isoformat(), **answer, "milliseconds": round(1000 * (time.monotonic() - began))}
    _record(attempt.outgoing, log_entry, failure.body if failure else outbound.ResponseBody())
    return failure


def _claim(outgoing: Outgoing, seconds: float) -> bool:
    """Moves `due_at` past the attempt's end: others leave the row alone, and it is retried if this process dies."""
    lost_after = clock.now() + timedelta(seconds=seconds + 5)
    unclaimed = type(outgoing)._default_manager.filter(pk=outgoing.pk, due_at=outgoing.due_at)
    with transaction.atomic():
        claimed = unclaimed.update(due_at=lost_after)
    outgoing.due_at = lost_after
    return bool(claimed)


def _record(outgoing: Outgoing, log_entry: dict[str, Any], body: outbound.ResponseBody) -> None:
    row = type(outgoing)._default_manager.filter(pk=outgoing.pk)
    status, due_at = Outgoing.Status.DELIVERED, None
    if log_entry["error"]:
        # Meanwhile it may have been given up, asked for again, or delivered by a worker that took this one for dead.
        row, status = row.filter(due_at=outgoing.due_at), Outgoing.Status.FAILED
        if outgoing.attempts < len(RETRY_AFTER):
            status, due_at = Outgoing.Status.PENDING, clock.now() + RETRY_AFTER[outgoing.attempts]
    log = [*outgoing.log, log_entry][-_LOGGED_ATTEMPTS:]
    with transaction.atomic():
        row.update(
            status=status,
            due_at=due_at,
            attempts=outgoing.attempts + 1,
            log=log,
            response_body=body.text,
            response_is_private=body.is_private,
        )
