"""Whether size changes what a request costs.

    python -m benchmarks.scale [--postgresql URL] [--ledger-entries N]

An installation with 10 million ledger entries, 10,000 limits, 1,000 workspaces and 100,000 runs On Hold alternates
with an empty one. It needs wrk, and about 5 GB of disk.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.harness import Installation, Server
from benchmarks.load import Load, drive, median
from benchmarks.throughput import CALL, LIVE_RUNS, NAMED_START, REPORT, set_up_three_limits, start_runs

_SECONDS, _ROUNDS = 2, 5
_MOST_WAITING = 100_000
# More than the requests under way, so that each run has been released before it is finished.
_SLOTS = 200


class Side:
    def __init__(self, server: Server, key: str, waiting: int) -> None:
        self.loads: dict[str, list[Load]] = defaultdict(list)
        self._drive = partial(drive, server.url, connections=16, seconds=_SECONDS, key=key)
        self._http = http = server.client(key)
        self._waiting, self._turn = waiting, 0
        set_up_three_limits(http)
        start_runs(http, "live", LIVE_RUNS)
        http.post("/projects", json={"slug": "queue"}).raise_for_status()
        http.post("/projects/queue/workflows", json={"slug": "job"}).raise_for_status()
        limit = {"kind": "parallel", "scope": "project", "subject": "queue", "maximum": _SLOTS}
        self._slots = http.post("/limits", json=limit).raise_for_status().json()["id"]
        self._queued = self._finished = 0

    def _fill_queue(self) -> None:
        while self._queued - self._finished + 1000 <= self._waiting + _SLOTS:
            numbers = range(self._queued, self._queued + 1000)
            starts = [{"op": "start", "id": f"queued{number}", "workflow": "queue/job"} for number in numbers]
            self._http.post("/batch", json={"commands": starts}).raise_for_status()
            self._queued += 1000

    def take_turn(self) -> None:
        self._fill_queue()
        self._turn += 1
        for name, path, body in (
            ("Starts", "/runs", NAMED_START),
            ("Usage reports", "/runs/live{n}/usage", REPORT),
            ("Reservations", "/runs/live{n}/calls", CALL),
        ):
            self.loads[name].append(self._drive(f"/api/v1{path}", body, runs=LIVE_RUNS, first=self._turn * 10**7))
        path, body = "/api/v1/runs/queued{n}/finish", {"outcome": "completed"}
        finishes = self._drive(path, body, runs=10**8, first=self._finished)
        self._finished += finishes.answered
        assert self._finished + _SLOTS < self._queued, "the queue ran out"
        self.loads["Finishes that release a run"].append(finishes)

    def show_what_grows(self) -> None:
        self._fill_queue()
        http, last = self._http, f"/runs/queued{self._queued - 1}"
        place = http.get(last).json()["queue_position"]
        asking = statistics.median(_seconds(partial(http.get, last)) for _ in range(5))
        print(f"The place in line of the {place:,}th: {asking * 1000:.0f} ms")
        moving = _seconds(partial(http.patch, "/workspace", json={"timezone": "Asia/Tokyo"}))
        print(f"A change of timezone: {moving:.1f} s")
        began = time.monotonic()
        http.patch(f"/limits/{self._slots}", json={"maximum": 10**6}).raise_for_status()
        while http.get(last).json()["status"] == "on_hold":
            time.sleep(0.1)
        print(f"Releasing all {place:,} by an edit: {time.monotonic() - began:.1f} s")


def _seconds(request: Callable[[], Any]) -> float:
    began = time.monotonic()
    request().raise_for_status()
    return time.monotonic() - began


def compare(postgresql_url: str, ledger_entries: int) -> None:
    with Installation(postgresql_url) as empty, Installation(postgresql_url) as large:
        large.load_django()
        from benchmarks.scale_seed import fill

        fill(ledger_entries)
        key = large.output("key", "create", "--workspace=big", "--role=Admins", "--name=benchmark").strip()
        # The empty one's queue is just long enough to last a round.
        sides = Side(empty.serve(), empty.new_workspace(), 12_000), Side(large.serve(), key, _MOST_WAITING)
        for _ in range(_ROUNDS):
            for side in sides:
                side.take_turn()
        print(f"{'Per second, 16 connections':30}{'empty':>8}{'large':>8}{'ratio':>8}{'errors':>8}")
        for name in sides[0].loads:
            small, big = (median(side.loads[name]) for side in sides)
            figures = f"{small.per_second:8,.0f}{big.per_second:8,.0f}{big.per_second / small.per_second:8.2f}"
            print(f"{name:30}{figures}{small.errors + big.errors:8}", flush=True)
        sides[1].show_what_grows()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--ledger-entries", type=int, default=10_000_000)
    arguments = parser.parse_args()
    compare(arguments.postgresql, arguments.ledger_entries)


if __name__ == "__main__":
    main()
