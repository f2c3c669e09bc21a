"""What the client keeps on disk for one server and key: requests to deliver, and what to do in an outage.

Several processes share it without a lock. Each file is written atomically, and each request is idempotent.
"""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runcap_client.states import Json

logger = logging.getLogger(__package__)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending = folder / "pending"
        self._setting_path = folder / "on_check_failure"
        self._setting: str | None = None
        self._in_memory: dict[str, tuple[str, Json]] = {}
        self._last_time = 0

    def on_check_failure(self) -> str | None:
        """The workspace's setting as last seen, by any process."""
        with suppress(OSError):
            return self._setting_path.read_text()
        return self._setting

    def save_on_check_failure(self, on_check_failure: str) -> None:
        if on_check_failure != self._setting:
            self._setting = on_check_failure
            with suppress(OSError):  # without a writable disk, RUNCAP_ON_OUTAGE decides
                if not self._setting_path.exists() or self._setting_path.read_text() != on_check_failure:
                    self._write(self._setting_path, on_check_failure)

    def add(self, path: str, body: Json) -> None:
        self._last_time = max(self._last_time + 1, time.time_ns())  # the clock may be set back
        name = f"{self._last_time:020}-{os.urandom(4).hex()}.json"
        try:
            self._write(self._pending / name, json.dumps([path, body], allow_nan=False))
        except OSError as error:
            logger.warning("Cannot write to %s (%s). Usage is kept only in memory.", self.folder, error.strerror)
            self._in_memory[name] = path, body

    def names(self) -> list[str]:
        """Oldest first."""
        on_disk = []
        with suppress(OSError):
            on_disk = [entry.name for entry in self._pending.iterdir() if entry.suffix == ".json"]
        return sorted([*on_disk, *self._in_memory])

    def entries(self) -> Iterator[tuple[str, str, Json]]:
        """The name, path and body of each request, oldest first."""
        for name in self.names():
            try:
                path, body = self._in_memory.get(name) or json.loads((self._pending / name).read_bytes())
            except FileNotFoundError:
                continue  # another process has delivered it
            except ValueError:
                self.mark_refused(name, "The file is damaged.")
                continue
            yield name, path, body

    def remove(self, name: str) -> None:
        if not self._in_memory.pop(name, None):
            (self._pending / name).unlink(missing_ok=True)

    def mark_refused(self, name: str, why: str) -> None:
        kept = (self._pending / name).with_suffix(".refused")
        logger.warning("A request from an outage cannot be delivered, and is kept as %s: %s", kept, why)
        self._in_memory.pop(name, None)
        with suppress(FileNotFoundError):
            (self._pending / name).rename(kept)

    def _write(self, path: Path, text: str) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # payloads may be private
        path.parent.mkdir(exist_ok=True)
        temporary = path.with_suffix(f".{os.urandom(4).hex()}")
        with temporary.open("w") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
