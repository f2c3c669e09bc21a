"""What the client keeps on disk for one server and key: requests to deliver, and what to do in an outage.

Any process adds to it without a lock, since each file is written atomically.
"""

import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from runcap_client.batches import Post
from runcap_client.files import make_private_folder, write_atomically
from runcap_client.forks import PerProcess

logger = logging.getLogger(__package__)


class Spool(PerProcess):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending = folder / "pending"
        self._setting_path = folder / "on_check_failure"
        self._setting: str | None = None
        self._last_time = 0
        super().__init__()

    def reset(self) -> None:
        self._in_memory: dict[str, Post] = {}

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

    def add(self, post: Post) -> None:
        self._last_time = max(self._last_time + 1, time.time_ns())  # the clock may be set back
        name = f"{self._last_time:020}-{os.urandom(4).hex()}.json"
        try:
            self._write(self._pending / name, json.dumps(post, allow_nan=False))
        except OSError as error:
            logger.warning("Cannot write to %s (%s). Usage is kept only in memory.", self.folder, error.strerror)
            self._in_memory[name] = post

    def names(self) -> set[str]:
        """They sort oldest first."""
        names = set(self._in_memory)
        with suppress(OSError), os.scandir(self._pending) as entries:
            names.update(entry.name for entry in entries if entry.name.endswith(".json"))
        return names

    def entries(self, names: Iterable[str]) -> Iterator[tuple[str, Post]]:
        """Oldest first."""
        for name in sorted(names):
            try:
                post = self._in_memory.get(name) or Post(*json.loads((self._pending / name).read_bytes()))
            except (FileNotFoundError, NotADirectoryError):
                continue  # it has been delivered
            except (ValueError, TypeError):
                self.mark_refused(name, "The file is damaged.")
                continue
            yield name, post

    def remove(self, name: str) -> None:
        if not self._in_memory.pop(name, None):
            (self._pending / name).unlink(missing_ok=True)

    def mark_refused(self, name: str, why: str) -> None:
        kept = (self._pending / name).with_suffix(".refused")
        logger.warning("A request from an outage cannot be delivered, and is kept as %s: %s", kept, why)
        if not self._in_memory.pop(name, None):
            with suppress(FileNotFoundError):
                (self._pending / name).rename(kept)

    def _write(self, path: Path, text: str) -> None:
        make_private_folder(self.folder)  # payloads may be private
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, text)
