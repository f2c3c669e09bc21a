"""One thread that keeps all of a process's runs alive, running or waiting, with batches of heartbeats."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from runcap_client.batches import Post, in_batches
from runcap_client.errors import ApiError, RuncapError
from runcap_client.forks import PerProcess
from runcap_client.outage_limits.limits import OutageLimits
from runcap_client.states import Json
from runcap_client.threads import Pool

_BUSY_RETRY_SECONDS = 5


class Leased(Protocol):
    id: str
    heartbeat: Post

    @property
    def heartbeat_interval(self) -> float: ...

    def after_heartbeat(self, result: Json | RuncapError) -> None:
        """It must not block."""

    def stop_in_outage(self, message: str) -> None: ...


class Heartbeats(PerProcess):
    def __init__(
        self,
        send_all: Callable[[Sequence[Post], float], list[Json | RuncapError]],
        limits: OutageLimits,
        after_round: Callable[[], None],
    ) -> None:
        self._send_all, self._limits, self._after_round = send_all, limits, after_round
        self._thread = Pool("runcap-heartbeat", 1)
        super().__init__()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._due_at: dict[Leased, float] = {}
        self._wakes_at: float | None = None  # None while the thread is not running

    def __len__(self) -> int:
        return len(self._due_at)

    def add(self, run: Leased) -> None:
        with self._changed:
            self._due_at[run] = due_at = time.monotonic() + run.heartbeat_interval
            if self._wakes_at is None:
                self._thread.submit(self._beat_until_idle)
                self._wakes_at = due_at
            elif due_at < self._wakes_at:
                self._changed.notify()

    def remove(self, run: Leased) -> None:
        with self._changed:
            self._due_at.pop(run, None)

    def send_now(self, retry_seconds: float) -> None:
        """For every run. With none it still sends a batch, so that it always raises if the server is down."""
        with self._changed:
            runs = list(self._due_at)
        if runs:
            self._send(runs, retry_seconds)
        else:
            self._send_all([], retry_seconds)

    def _beat_until_idle(self) -> None:
        try:
            while runs := self._wait_for_due_runs():
                try:
                    self._send(runs, _BUSY_RETRY_SECONDS)
                except RuncapError:  # a late heartbeat resumes a run
                    self._hold_limits(runs)
                self._after_round()
        except Exception:
            self._thread.submit(self._beat_until_idle)  # a fault in one round must not cost every run its lease
            raise

    def _hold_limits(self, runs: list[Leased]) -> None:
        """Other runs and processes may have spooled the usage that fills one."""
        verdicts = self._limits.runs_to_stop(run.id for run in runs)
        for run in runs:
            if run.id in verdicts:
                run.stop_in_outage(verdicts[run.id].message)

    def _wait_for_due_runs(self) -> list[Leased]:
        with self._changed:
            while self._due_at:
                now, self._wakes_at = time.monotonic(), min(self._due_at.values())
                if self._wakes_at > now:
                    self._changed.wait(self._wakes_at - now)
                    continue
                # Those that are halfway there come along, and from then on they are due together.
                runs = [run for run, due_at in self._due_at.items() if due_at - now <= run.heartbeat_interval / 2]
                self._due_at |= {run: now + run.heartbeat_interval for run in runs}
                self._wakes_at = -math.inf
                if runs:
                    return runs
            self._wakes_at = None
            return []

    def _send(self, runs: list[Leased], retry_seconds: float) -> None:
        outage: RuncapError | None = None
        for batch in in_batches((run, run.heartbeat) for run in runs):
            results: Sequence[Json | RuncapError]
            try:
                results = [outage] * len(batch) if outage else self._send_all([p for _, p in batch], retry_seconds)
            except RuncapError as error:
                results, outage = [error] * len(batch), None if isinstance(error, ApiError) else error
            for (run, _), result in zip(batch, results, strict=True):
                run.after_heartbeat(result)
        if outage:
            raise outage
