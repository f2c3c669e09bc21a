"""Delivery attempts, for webhooks and alerts alike: claim the row, send, log the outcome and set the next attempt."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from django.db import transaction
from django.utils.http import parse_http_date_safe

from apps.core import clock
from apps.core.database import release_connection
from apps.events import outbound
from apps.events.models import Outgoing

# Quick at first, since a released run's lease is running; then thinning out over two days.
RETRY_AFTER = [timedelta(seconds=s) for s in (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
LONGEST_PAUSE = timedelta(days=1)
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
    headers = {"Content-Type": "application/json", "User-Agent": "Runcap", **headers}
    status, said, retry_after = outbound.post(url, body, headers)
    if 200 <= status < 300:
        return status
    if status == 410:
        raise outbound.Gone("Answered 410: the address is gone.", status, said)
    note = " Redirects are not followed." if 300 <= status < 400 else ""
    if pause := _pause_asked(retry_after.strip()):
        note += f" It asked for a pause, so nothing is sent for {pause.total_seconds():,.0f} s."
    raise outbound.NotSent(f"Answered {status}.{note}", status, said, clock.now() + pause if pause else None)


def _pause_asked(retry_after: str) -> timedelta:
    """The header holds seconds or a date. Anything else asks for nothing."""
    if retry_after.isascii() and retry_after.isdecimal():
        seconds = float(retry_after)
    else:
        seconds = (parse_http_date_safe(retry_after) or 0) - clock.now().timestamp()
    return timedelta(seconds=min(max(seconds, 0), LONGEST_PAUSE.total_seconds()))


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
    _record(attempt.outgoing, log_entry, failure)
    return failure


def _claim(outgoing: Outgoing, seconds: float) -> bool:
    """Moves `due_at` past the attempt's end: others leave the row alone, and it is retried if this process dies."""
    lost_after = clock.now() + timedelta(seconds=seconds + 5)
    unclaimed = type(outgoing)._default_manager.filter(pk=outgoing.pk, due_at=outgoing.due_at)
    with transaction.atomic():
        claimed = unclaimed.update(due_at=lost_after)
    outgoing.due_at = lost_after
    return bool(claimed)


def _record(outgoing: Outgoing, log_entry: dict[str, Any], failure: outbound.NotSent | None) -> None:
    row = type(outgoing)._default_manager.filter(pk=outgoing.pk)
    status, due_at = Outgoing.Status.DELIVERED, None
    body, not_before = (failure.body, failure.not_before) if failure else (outbound.ResponseBody(), None)
    if failure:
        # Meanwhile it may have been given up, asked for again, or delivered by a worker that took this one for dead.
        row, status = row.filter(due_at=outgoing.due_at), Outgoing.Status.FAILED
        if outgoing.attempts < len(RETRY_AFTER) and not isinstance(failure, outbound.Gone):
            status, due_at = Outgoing.Status.PENDING, clock.now() + RETRY_AFTER[outgoing.attempts]
            due_at = max(due_at, not_before or due_at)
    log = [*outgoing.log, log_entry][-_LOGGED_ATTEMPTS:]
    with transaction.atomic():
        if not_before:
            outgoing.receiver.pause(not_before)
        row.update(
            status=status,
            due_at=due_at,
            attempts=outgoing.attempts + 1,
            log=log,
            response_body=body.text,
            response_is_private=body.is_private,
        )
