"""Kombu's filesystem transport, made safe against half-written messages."""

import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        # Kombu writes in place and reads without a lock, and a worker that meets an empty file exits.
        folder = Path(self.data_folder_out)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            draft.write(dumps(payload))
        Path(draft.name).rename(folder / f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")

    def _get(self, queue: str) -> dict[str, Any]:  # type: ignore[override]
        while True:
            try:
                message: dict[str, Any] = super()._get(queue)
            except ValueError:
                continue  # cut short by a power failure, and now consumed; messages are only nudges
            return message


class Transport(filesystem.Transport):
    Channel = Channel
