"""Writes events in the transaction of the change that causes them."""

from typing import Any

import msgspec

from apps.core.tables import Table
from apps.events.models import Event, EventType
from apps.workspaces.locks import Lock

_EVENTS = Table(Event)


class Outbox:
    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self._events: list[Event] = []

    def add(
        self,
        type: str,
        data: Any,
        project_id: int | None = None,
        *,
        requester_id: int | None = None,
        payload_id: int | None = None,
    ) -> None:
        """`data` is anything that msgspec writes as a JSON object. The ids say who may read what: see `Event`."""
        self._events.append(
            _EVENTS.new(
                id=self._lock.next_id(),
                workspace_id=self._lock.workspace_id,
                type=EventType(type).value,
                at=self._lock.now,
                data=msgspec.json.encode(data).decode(),
                project_id=project_id,
                requester_id=requester_id,
                payload_id=payload_id,
            )
        )

    def flush(self) -> None:
        """Costs no query when nothing was added."""
        _EVENTS.insert(self._events)
        self._events.clear()
