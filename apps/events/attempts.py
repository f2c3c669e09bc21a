"""One attempt at sending something, with its claim, its log entry and the time of the next."""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction

from apps.core import clock
from apps.core.database import release_connection
from apps.events import outbound
from apps.events.models import Outgoing

# Quick at first, since a released run's lease is running; then thinning out over two days.
RETRY_AFTER = [timedelta(seconds=s) for s in (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)]
TURN_SECONDS = 5
_LOGGED_ATTEMPTS = 20


def make(outgoing: Outgoing, send: Callable[[], int], longest_seconds: float | None = None) -> None:
    """Does nothing if another worker is quicker. `send` returns the receiver's status code, or raises NotSent."""
    if not _claim(outgoing, longest_seconds or settings.WEBHOOK_TIMEOUT_SECONDS):
        return
    attempt: dict[str, Any] = {"at": clock.now().isoformat()}
    began = time.monotonic()
    try:
        attempt |= {"status_code": send(), "error": None}
    except outbound.NotSent as failure:
        attempt |= {"status_code": failure.status_code, "error": str(failure)}
    _record(outgoing, attempt | {"milliseconds": round(1000 * (time.monotonic() - began))})


def post_json(url: str, body: bytes, headers: Mapping[str, str]) -> int:
    release_connection()
    status = outbound.post(url, body, {"Content-Type": "application/json", "User-Agent": "Runcap", **headers})
    if not 200 <= status < 300:
        note = " Redirects are not followed." if 300 <= status < 400 else ""
        raise outbound.NotSent(f"Answered {status}.{note}", status)
    return status


def _claim(outgoing: Outgoing, seconds: float) -> bool:
    """If this process dies while sending, it falls due again by itself."""
    lost_after = clock.now() + timedelta(seconds=seconds + 5)
    unclaimed = type(outgoing)._default_manager.filter(pk=outgoing.pk, due_at=outgoing.due_at)
    with transaction.atomic():
        claimed = unclaimed.update(due_at=lost_after)
    outgoing.due_at = lost_after
    return bool(claimed)


def _record(outgoing: Outgoing, attempt: dict[str, Any]) -> None:
    outgoing.due_at, outgoing.status = None, Outgoing.Status.DELIVERED
    if attempt["error"] and outgoing.attempts < len(RETRY_AFTER):
        outgoing.due_at, outgoing.status = clock.now() + RETRY_AFTER[outgoing.attempts], Outgoing.Status.PENDING
    elif attempt["error"]:
        outgoing.status = Outgoing.Status.FAILED
    outgoing.attempts += 1
    outgoing.log = [*outgoing.log, attempt][-_LOGGED_ATTEMPTS:]
    with transaction.atomic():
        outgoing.save(update_fields=["status", "due_at", "attempts", "log"])
