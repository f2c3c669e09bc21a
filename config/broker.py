"""Kombu's filesystem transport, made safe against a crash or a full disk in the middle of a write.

Kombu writes messages and bindings in place, and a worker that meets an empty file of either kind exits.
A transport can only be changed through `_put` and `_get`, so pyproject.toml bounds Kombu's version.
"""

import os
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem, virtual
from kombu.utils.json import dumps, loads


class Channel(filesystem.Channel):
    # Only broadcasts need bindings on disk. Each process declares the one queue for itself.
    supports_fanout = False
    get_table = virtual.Channel.get_table

    def _put(self, queue: str, payload: dict[str, Any], **kwargs: Any) -> None:  # type: ignore[override]
        folder = Path(self.data_folder_out)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            draft.write(dumps(payload))
            draft.flush()
            os.link(draft.name, folder / f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")

    def _get(self, queue: str) -> dict[str, Any]:  # type: ignore[override]
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            # Another worker took it first, or a power failure cut it short. A lost message does no harm.
            with suppress(FileNotFoundError, ValueError):
                text = path.read_bytes()
                path.unlink()
                message: dict[str, Any] = loads(text)
                return message
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
