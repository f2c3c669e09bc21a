"""A small store of what the server last said. The processes of one machine share it through one file."""

import atexit
import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from runcap_client.files import file_lock, write_atomically
from runcap_client.forks import PerProcess

_SAVE_INTERVAL_SECONDS = 1
# A value that is heard again unchanged is saved again only this often, in case another process has replaced it.
_REFRESH_SECONDS = 60
_LOCK_WAIT_SECONDS = 5
_MOST_RECORDS = 20_000


class _Record(NamedTuple):
    value: Any
    asked_at: float
    answered_at: float
    expires_at: float
    used: int = 0  # of two answers that crossed on their way, the one with more used is the later

    def replaces(self, other: "_Record") -> bool:
        if self.asked_at >= other.answered_at or other.answered_at > time.time():  # the clock may have been set back
            return True
        return other.asked_at < self.answered_at and self.used >= other.used


class Records(PerProcess):
    """It is saved lazily, so that a call pays next to nothing for it while the server is up."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "limits.json"
        self._records: dict[str, _Record] = {}
        self._unsaved: set[str] = set()
        self._saved_at = -math.inf
        self._file_text: str | None = None
        super().__init__()
        _instances.add(self)

    def reset(self) -> None:
        self._lock = threading.RLock()

    def get(self, key: str, default: Any = None) -> Any:
        if self._file_text is None:
            with self._lock:
                self._read()
        record = self._records.get(key)
        return record.value if record and record.expires_at > time.time() else default

    def starting_with(self, prefix: str) -> dict[str, Any]:
        """By the rest of their keys."""
        keys = [key for key in list(self._records) if key.startswith(prefix)]
        return {key.removeprefix(prefix): value for key in keys if (value := self.get(key))}

    def put(self, key: str, value: Any, life: float, asked_at: float | None = None, used: int = 0) -> None:
        with self._lock:
            now, old = time.time(), self._records.get(key)
            new = _Record(value, asked_at or now, now, now + life, used)
            is_known = old and self.get(key) == value and abs(now - old.answered_at) < _REFRESH_SECONDS
            if not is_known and (old is None or new.replaces(old)):
                self._records[key] = new
                self._unsaved.add(key)

    def remove(self, key: str) -> bool:
        with self._lock:
            if was_there := self.get(key) is not None:
                self.put(key, None, life=0)
            return was_there

    def save(self, *, only_if_due: bool = False) -> None:
        if self._unsaved and not (only_if_due and time.monotonic() < self._saved_at + _SAVE_INTERVAL_SECONDS):
            with self.up_to_date():
                pass

    @contextmanager
    def up_to_date(self) -> Iterator[None]:
        """Has what the other processes know, and keeps them waiting until they can know what the block puts."""
        with self._lock:
            deadline = time.monotonic() + _LOCK_WAIT_SECONDS
            with file_lock(self._path.with_suffix(".lock"), lambda: time.monotonic() < deadline):
                self._read()
                yield
                if self._unsaved:
                    self._write()

    def _read(self) -> None:
        known, self._file_text = self._file_text, self._file_text or ""
        with suppress(OSError, ValueError, TypeError, AttributeError):  # a damaged file is as good as none
            if (text := self._path.read_text()) != known:
                records = {key: _Record(*fields) for key, fields in json.loads(text).items()}
                for key in self._unsaved:
                    if key not in records or self._records[key].replaces(records[key]):
                        records[key] = self._records[key]
                self._records, self._file_text = records, text

    def _write(self) -> None:
        now, self._saved_at = time.time(), time.monotonic()
        live = [(key, record) for key, record in self._records.items() if record.expires_at > now]
        records = dict(sorted(live, key=lambda item: item[1].answered_at)[-_MOST_RECORDS:])
        self._unsaved &= records.keys()
        self._records = records
        with suppress(OSError):  # then only this process knows
            write_atomically(self._path, text := json.dumps(records), sync=False)
            self._file_text, self._unsaved = text, set()


_instances: WeakSet[Records] = WeakSet()


@atexit.register
def _save_all() -> None:
    for instance in list(_instances):
        instance.save()
