"""Calls that a limit refused although it was not full, because their reservations did not fit."""

from collections.abc import Sequence

import msgspec

from apps.core.tables import Table
from apps.limits.matrix import SPENDING_KINDS, Mode
from apps.limits.models import Refusal
from apps.limits.rules import Refused, Standing
from apps.workspaces.locks import Lock

_REFUSALS = Table(Refusal)
_TABLE = Refusal._meta.db_table
_MERGING = f"""
    ON CONFLICT (limit_id, resets_at) DO UPDATE SET calls = {_TABLE}.calls + excluded.calls,
    room = CASE WHEN excluded.room > {_TABLE}.room THEN excluded.room ELSE {_TABLE}.room END
"""


def can_refuse(standing: Standing) -> bool:
    """Whether a refusal would say something that the limit's figures do not."""
    cap = standing.cap
    enforced = cap.enabled and cap.mode == Mode.ENFORCE and cap.kind in SPENDING_KINDS
    return enforced and cap.has_window and not standing.unavailable and not standing.is_full


def record(lock: Lock, standings: Sequence[Standing]) -> None:
    """Takes a standing for each refused call."""
    rows: dict[int | None, Refusal] = {}
    for standing in standings:
        if row := rows.get(standing.cap.id):
            row.calls, row.room = row.calls + 1, max(row.room, standing.room)
        else:
            rows[standing.cap.id] = _REFUSALS.new(
                id=lock.next_id(),
                workspace_id=lock.workspace_id,
                limit_id=standing.cap.id,
                resets_at=standing.resets_at,
                first_at=lock.now,
                calls=1,
                room=standing.room,
            )
    _REFUSALS.insert(rows.values(), _MERGING)


def with_refusals(standings: Sequence[Standing]) -> list[Standing]:
    """Marks the limits that have no more room now than when they refused a call in this window."""
    limit_ids = [(standing.cap.id,) for standing in standings if can_refuse(standing)]
    rows: dict[object, Refusal] = {
        (row.limit_id, row.resets_at): row for row in _REFUSALS.find(("limit_id",), limit_ids)
    }
    marked = list(standings)
    for index, standing in enumerate(standings):
        if (row := rows.get((standing.cap.id, standing.resets_at))) and standing.room <= row.room:
            marked[index] = msgspec.structs.replace(standing, refused=Refused(row.first_at, row.calls))
    return marked
