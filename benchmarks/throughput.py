"""Runcap's runner API beside Prefect's concurrency limits, on this machine, one after the other.

    python -m benchmarks.throughput --postgresql postgresql://USER@127.0.0.1/postgres

The work is a start that three limits cover, with a key, in one workspace. It needs wrk, and a PostgreSQL
server on which it may create databases. Without --postgresql it measures only the default installation.
"""

import argparse
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx

from benchmarks import prefect_peer
from benchmarks.harness import Installation, scratch_database
from benchmarks.load import Load, drive, median, memory_mib

START = {"workflow": "core/review"}
BATCH_SIZE = 100
_LIVE_RUNS = 1000


@dataclass
class Figures:
    loads: dict[str, Load] = field(default_factory=dict)
    memory_mib: float = 0
    restart_seconds: float = 0


def set_up_three_limits(http: httpx.Client) -> None:
    http.post("/projects", json={"slug": "core"}).raise_for_status()
    http.post("/projects/core/workflows", json={"slug": "review"}).raise_for_status()
    for limit in (
        {"kind": "tokens", "scope": "workspace", "period": "month"},
        {"kind": "parallel", "scope": "project", "subject": "core"},
        {"kind": "executions", "scope": "workflow", "subject": "core/review", "period": "day"},
    ):
        # A big workspace has the first of them already.
        assert http.post("/limits", json={**limit, "maximum": 10**15}).status_code in (201, 409)


def start_runs(http: httpx.Client, prefix: str, count: int, workflow: str = "core/review") -> None:
    for first in range(0, count, 1000):
        commands = [{"op": "start", "id": f"{prefix}{n}", "workflow": workflow} for n in range(first, first + 1000)]
        http.post("/batch", json={"commands": commands}).raise_for_status()


def measure_runcap(postgresql_url: str, seconds: int, rounds: int) -> Figures:
    figures = Figures()
    with Installation(postgresql_url) as installation:
        key = installation.new_workspace()
        began = time.monotonic()
        server = installation.serve()
        figures.restart_seconds = time.monotonic() - began
        http = server.client(key)
        set_up_three_limits(http)
        start_runs(http, "live", _LIVE_RUNS)
        time.sleep(2)
        figures.memory_mib = memory_mib(server.process.pid)

        def load(path: str, body: Any, connections: int = 16, runs: int = _LIVE_RUNS, first: int = 0) -> Load:
            options = {"connections": connections, "seconds": seconds, "runs": runs, "first": first}
            return drive(server.url, f"/api/v1{path}", body, key=key, **options)

        def finishes(turn: int) -> Load:
            enough = int(2 * figures.loads["starts"].per_second * seconds)
            start_runs(http, f"ending{turn}-", enough)
            result = load(f"/runs/ending{turn}-{{n}}/finish", {"outcome": "completed"}, runs=enough)
            assert result.answered < enough, "some runs were finished twice"
            return result

        def batches(turn: int) -> Load:
            result = load("/batch", {"commands": [{"op": "start", **START}] * BATCH_SIZE}, connections=4)
            return result._replace(per_second=result.per_second * BATCH_SIZE)

        report = {"id": "u{n}", "model": "claude-opus-4", "input_tokens": 900, "output_tokens": 100}
        call = {"id": "c{n}", "model": "claude-opus-4", "estimated_tokens": 1000}
        for name, measure in {
            "starts": lambda turn: load("/runs", START),
            "starts, 1 connection": lambda turn: load("/runs", START, connections=1),
            "usage reports": lambda turn: load("/runs/live{n}/usage", report, first=turn * 10**8),
            "reservations": lambda turn: load("/runs/live{n}/calls", call, first=turn * 10**8),
            "heartbeats": lambda turn: load("/runs/live{n}/heartbeat", {}),
            "finishes": finishes,
            f"starts in batches of {BATCH_SIZE}": batches,
        }.items():
            figures.loads[name] = median([measure(turn) for turn in range(rounds)])
        installation.output("usage", "verify")
    return figures


def measure_prefect(postgresql_url: str, seconds: int, rounds: int) -> Figures:
    """Its best round, against Runcap's median. Each round has a new process: one can end in a deadlock."""
    figures, program = Figures(), prefect_peer.install()
    loads: dict[str, list[Load]] = {"starts, 1 connection": [], "starts": []}
    with scratch_database(postgresql_url) as database_url:
        with prefect_peer.serving(program, database_url):
            pass  # it migrates
        for _ in range(rounds):
            began = time.monotonic()
            with prefect_peer.serving(program, database_url) as server:
                figures.restart_seconds = time.monotonic() - began
                time.sleep(2)
                figures.memory_mib = memory_mib(server.process.pid)
                admit = partial(drive, server.url, prefect_peer.ADMIT, prefect_peer.THREE_LIMITS, seconds=seconds)
                loads["starts, 1 connection"].append(admit(connections=1))
                loads["starts"].append(admit(connections=16))
    figures.loads = {name: max(each, key=lambda load: load.per_second) for name, each in reversed(loads.items())}
    return figures


def show(title: str, figures: Figures, peer: Figures | None) -> None:
    print(f"\n{title}: {figures.memory_mib:.0f} MiB at rest, first answer after {figures.restart_seconds:.1f} s")
    print(f"  {'':26}{'per second':>11}{'x Prefect':>11}{'p50 ms':>9}{'p99 ms':>9}{'errors':>8}")
    for name, load in figures.loads.items():
        base = peer and peer.loads.get(name, peer.loads["starts"])
        ratio = f"{load.per_second / base.per_second:.1f}" if base else ""
        print(f"  {name:26}{load.per_second:11,.0f}{ratio:>11}{load.p50_ms:9.1f}{load.p99_ms:9.1f}{load.errors:8}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--seconds", type=int, default=4, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-prefect", action="store_true")
    arguments = parser.parse_args()
    effort = arguments.seconds, arguments.rounds

    peer = None
    if arguments.postgresql and not arguments.without_prefect:
        peer = measure_prefect(arguments.postgresql, *effort)
        show(f"Prefect {prefect_peer.VERSION} on PostgreSQL", peer, None)
    show("Runcap, default installation", measure_runcap("", *effort), peer)
    if arguments.postgresql:
        show("Runcap on PostgreSQL", measure_runcap(arguments.postgresql, *effort), peer)


if __name__ == "__main__":
    main()
