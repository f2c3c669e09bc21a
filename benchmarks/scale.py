"""Whether size, a noisy neighbour or time changes what a request costs.

    python -m benchmarks.scale [--postgresql URL] [--ledger-entries N]
    python -m benchmarks.scale [--postgresql URL] --soak MINUTES

The first sets an installation with 10 million ledger entries, 10,000 limits, 1,000 workspaces and 100,000 runs
On Hold beside an empty one; they take turns. The second prints memory under steady load. Both need wrk.
"""

import argparse
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.harness import Installation, Server
from benchmarks.load import Load, drive, median, memory_mib
from benchmarks.throughput import START, set_up_three_limits, start_runs

SECONDS, ROUNDS = 2, 3
WORKSPACES = 1000
MOST_WAITING = 100_000
REPORT = {"id": "u{n}", "model": "claude-opus-4", "input_tokens": 900, "output_tokens": 100}
# More than the requests under way, so that each run has been released before it is finished.
_SLOTS = 200


def fill(installation: Installation, ledger_entries: int) -> str:
    """Returns a key to the big workspace, which has all of the history and a tenth of the limits."""
    installation.load_django()
    from django.db import connection

    from apps.limits.matrix import Scope
    from apps.limits.rules import Subject
    from apps.limits.services import create_limit
    from apps.projects.services import create_project
    from apps.runs.services import rebuild_totals
    from apps.usage.services import roll_up
    from apps.workspaces.access import command_access
    from apps.workspaces.editing import editing
    from apps.workspaces.services.workspaces import create_workspace
    from benchmarks.history import add_history
    from benchmarks.pages_seed import configure

    operator = command_access(0, "benchmark").actor
    big = create_workspace(operator, slug="big")
    with editing(command_access(big.pk, "benchmark")) as access:
        configure(access)
    for number in range(WORKSPACES - 1):
        with editing(command_access(create_workspace(operator, slug=f"small-{number}").pk, "benchmark")) as access:
            project = create_project(access, slug="core")
            for kind in ("tokens", "cost", "executions"):
                for period in ("day", "week", "month"):
                    subject = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
                    create_limit(access, subject, kind=kind, period=period, maximum=1000)
    add_history(big.pk, ledger_entries // 49, reports_in_a_run=50)  # one run in 51 has none
    rebuild_totals(big.pk)
    roll_up()
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as its autovacuum would have by now
    connection.close()
    return installation.output("key", "create", "--workspace=big", "--role=Admins", "--name=benchmark").strip()


class Side:
    def __init__(self, server: Server, key: str, waiting: int) -> None:
        self.server, self.key, self.waiting = server, key, waiting
        self.loads: dict[str, list[Load]] = defaultdict(list)
        self._finished = 0
        http = server.client(key)
        set_up_three_limits(http)
        start_runs(http, "live", 1000)
        if waiting:
            http.post("/projects", json={"slug": "queue"}).raise_for_status()
            http.post("/projects/queue/workflows", json={"slug": "job"}).raise_for_status()
            limit = {"kind": "parallel", "scope": "project", "subject": "queue", "maximum": _SLOTS}
            http.post("/limits", json=limit).raise_for_status()
            start_runs(http, "queued", waiting, "queue/job")

    def load(self, path: str, body: Any, connections: int = 16, seconds: int = SECONDS, **numbering: int) -> Load:
        url, key = self.server.url, self.key
        return drive(url, f"/api/v1{path}", body, connections=connections, seconds=seconds, key=key, **numbering)

    def take_turn(self, turn: int) -> None:
        self.loads["starts"].append(self.load("/runs", START))
        self.loads["usage reports"].append(self.load("/runs/live{n}/usage", REPORT, runs=1000, first=turn * 10**8))
        finishes = self.load("/runs/queued{n}/finish", {"outcome": "completed"}, runs=10**8, first=self._finished)
        self._finished += finishes.answered
        assert self._finished + _SLOTS < self.waiting, "the queue ran out"
        self.loads["finishes that release a run"].append(finishes)


def compare(postgresql_url: str, ledger_entries: int) -> None:
    with Installation(postgresql_url) as empty, Installation(postgresql_url) as large:
        large_key = fill(large, ledger_entries)
        sides = Side(empty.serve(), empty.new_workspace(), 30_000), Side(large.serve(), large_key, MOST_WAITING)
        for turn in range(ROUNDS):
            for side in sides:
                side.take_turn(turn)
        print(f"{'Per second, 16 connections':30}{'empty':>8}{'large':>8}{'ratio':>8}{'errors':>8}")
        for name in sides[0].loads:
            small, big = (median(side.loads[name]) for side in sides)
            figures = f"{small.per_second:8,.0f}{big.per_second:8,.0f}{big.per_second / small.per_second:8.2f}"
            print(f"{name:30}{figures}{small.errors + big.errors:8}")

        sides[1].server.stop()
        flooded, quiet = sides[0], Side(sides[0].server, empty.new_workspace(), 0)
        alone = quiet.load("/runs", START, connections=1, seconds=5)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(flooded.load, "/runs", START, seconds=5)
            beside = quiet.load("/runs", START, connections=1, seconds=5)
        print(f"A quiet workspace's p99: {alone.p99_ms:.1f} ms alone, {beside.p99_ms:.1f} ms beside a flooded one")


def soak(postgresql_url: str, minutes: int) -> None:
    with Installation(postgresql_url) as installation:
        side = Side(installation.serve(), installation.new_workspace(), 0)
        print(f"At rest: {memory_mib(side.server.process.pid):.0f} MiB")
        for minute in range(1, minutes + 1):
            starts = side.load("/runs", START, seconds=30)
            reports = side.load("/runs/live{n}/usage", REPORT, seconds=30, runs=1000, first=minute * 10**8)
            done = f"{starts.answered + reports.answered:,} requests, {starts.errors + reports.errors} errors"
            print(f"Minute {minute}: {memory_mib(side.server.process.pid):.0f} MiB, {done}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--ledger-entries", type=int, default=10_000_000)
    parser.add_argument("--soak", type=int, metavar="MINUTES")
    arguments = parser.parse_args()
    if arguments.soak:
        soak(arguments.postgresql, arguments.soak)
    else:
        compare(arguments.postgresql, arguments.ledger_entries)


if __name__ == "__main__":
    main()
