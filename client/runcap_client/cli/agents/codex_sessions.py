"""Reads the file in which Codex records a thread. Unlike its output, that has each call's usage and model."""

import glob
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from runcap_metering.fields import object_in, text_in
from runcap_metering.usage import Json


@dataclass
class Turn:
    calls: list[Json] = field(default_factory=list)
    has_ended: bool = False
    has_succeeded: bool = False


class SessionFile:
    def __init__(self, thread: str) -> None:
        self._home = Path(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))  # noqa: PTH111 - it never raises
        self._pattern = f"sessions/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"
        self._path: Path | None = None
        self._position = 0
        self._service_tier: str | None = None
        self._turns: list[Turn] = []

    def turns(self) -> list[Turn]:
        """As far as Codex has written them. There are none if the file is not on this machine."""
        with suppress(OSError, ValueError):
            self._path = self._path or next(self._home.glob(self._pattern), None)
            if self._path:
                with self._path.open("rb") as file:
                    file.seek(self._position)
                    while (line := file.readline()).endswith(b"\n"):
                        self._position += len(line)
                        self._read(line)
        return self._turns

    def _read(self, line: bytes) -> None:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            return
        payload = object_in(record, "payload") if isinstance(record, dict) else {}
        kind = text_in(payload, "type")
        if kind == "task_started":
            self._turns.append(Turn())
        elif kind == "thread_settings_applied":
            self._service_tier = text_in(object_in(payload, "thread_settings"), "service_tier")
        elif not (self._turns and payload):
            return
        elif kind in ("task_complete", "turn_aborted"):
            self._turns[-1].has_ended = True
            self._turns[-1].has_succeeded = kind == "task_complete" and not payload.get("error")
        elif record.get("type") == "token_usage_record" and object_in(payload, "usage"):
            usage = {"service_tier": self._service_tier} | payload["usage"]
            self._turns[-1].calls.append(payload | {"usage": usage})
