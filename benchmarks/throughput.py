"""Runcap's runner API beside Prefect's concurrency limits, on this machine, one after the other.

    python -m benchmarks.throughput --postgresql postgresql://USER@127.0.0.1/postgres

The work is a start that three limits cover, with a key and an id, in one workspace. It needs wrk, and a PostgreSQL
server on which it may create databases. Without --postgresql it measures only the default installation.
"""

import argparse
import compileall
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks import prefect_peer
from benchmarks.harness import Installation, scratch_database
from benchmarks.load import Load, drive, median, memory_mib

START = {"workflow": "core/review"}
NAMED_START = {**START, "id": "s{n}"}
REPORT = {"id": "u{n}", "model": "claude-opus-4", "input_tokens": 900, "output_tokens": 100}
CALL = {"id": "c{n}", "model": "claude-opus-4", "estimated_tokens": 1000}
LIVE_RUNS = 1000
_BATCH_SIZE = 100
_STARTS, _ALONE = "Starts", "Starts, one connection"


@dataclass
class Figures:
    loads: dict[str, Load]
    memory_mib: float
    restart_seconds: float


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
    with Installation(postgresql_url) as installation:
        key = installation.new_workspace()
        server = installation.serve()
        http = server.client(key)
        set_up_three_limits(http)
        start_runs(http, "live", LIVE_RUNS)
        time.sleep(2)
        at_rest = memory_mib(server.process.pid)
        loads: dict[str, list[Load]] = defaultdict(list)

        def load(path: str, body: Any, connections: int = 16, runs: int = LIVE_RUNS) -> Load:
            first = 0 if runs != LIVE_RUNS else sum(map(len, loads.values())) * 10**7  # so that no id comes twice
            url, path = server.url, f"/api/v1{path}"
            return drive(url, path, body, key=key, connections=connections, seconds=seconds, runs=runs, first=first)

        def finishes() -> Load:
            prefix, enough = f"ending{len(loads[_STARTS])}-", 3 * loads[_STARTS][-1].answered
            start_runs(http, prefix, enough)
            result = load(f"/runs/{prefix}{{n}}/finish", {"outcome": "completed"}, runs=enough)
            assert result.answered < enough, "some runs were finished twice"
            return result

        def batches() -> Load:
            result = load("/batch", {"commands": [{"op": "start", **START}] * _BATCH_SIZE}, connections=4)
            return result._replace(per_second=result.per_second * _BATCH_SIZE)

        measures: dict[str, Callable[[], Load]] = {
            _STARTS: partial(load, "/runs", NAMED_START),
            "Usage reports": partial(load, "/runs/live{n}/usage", REPORT),
            "Reservations": partial(load, "/runs/live{n}/calls", CALL),
            "Heartbeats": partial(load, "/runs/live{n}/heartbeat", {}),
            "Finishes": finishes,
            f"Starts in batches of {_BATCH_SIZE}": batches,
            _ALONE: partial(load, "/runs", NAMED_START, connections=1),
        }
        for _ in range(rounds):  # they alternate, so that all meet the same noise and the same history
            for name, measure in measures.items():
                result = measure()
                loads[name].append(result)
        server.stop()
        restart = statistics.median(_seconds_to_first_start(installation, key) for _ in range(rounds))
        installation.output("usage", "verify")
    return Figures({name: median(each) for name, each in loads.items()}, at_rest, restart)


def _seconds_to_first_start(installation: Installation, key: str) -> float:
    began = time.monotonic()
    server = installation.serve()
    server.client(key).post("/runs", json=START).raise_for_status()
    seconds = time.monotonic() - began
    server.stop()
    return seconds


def measure_prefect(postgresql_url: str, seconds: int, rounds: int) -> Figures:
    """Its best of each figure, against Runcap's median. Each round has a new process: one can end in a deadlock."""
    program, restarts, memories = prefect_peer.install(), [], []
    loads: dict[str, list[Load]] = defaultdict(list)
    with scratch_database(postgresql_url) as database_url:
        with prefect_peer.serving(program, database_url):
            pass  # it migrates
        for _ in range(rounds):
            began = time.monotonic()
            with prefect_peer.serving(program, database_url) as server:
                restarts.append(time.monotonic() - began)
                time.sleep(2)
                memories.append(memory_mib(server.process.pid))
                admit = partial(drive, server.url, prefect_peer.ADMIT, prefect_peer.THREE_LIMITS, seconds=seconds)
                loads[_ALONE].append(admit(connections=1))
                loads[_STARTS].append(admit(connections=16))
    best = {name: max(each, key=lambda load: load.per_second) for name, each in loads.items()}
    return Figures(best, min(memories), min(restarts))


def _rows(figures: Figures) -> dict[str, float]:
    return {
        **{f"{name} per second": load.per_second for name, load in figures.loads.items() if name != _ALONE},
        "A start's p50 at one connection, ms": figures.loads[_ALONE].p50_ms,
        "A start's p99 at 16, ms": figures.loads[_STARTS].p99_ms,
        "Memory at rest (PSS), MiB": figures.memory_mib,
        "Restart to first answer, s": figures.restart_seconds,
    }


def show(sides: dict[str, Figures], peer: Figures | None) -> None:
    """Each ratio is to Prefect's figure or, for what it has no match for, to its admissions."""
    theirs = _rows(peer) if peer else {}
    columns = [_rows(figures) for figures in sides.values()]

    def cell(name: str, value: float) -> str:
        base = theirs.get(name) or theirs.get(f"{_STARTS} per second")
        return f"{value:,.{0 if value >= 100 else 2}f}" + (f" ({value / base:.3g}x)" if base else "")

    print(f"{'':38}{f'Prefect {prefect_peer.VERSION}':>16}", *(f"{title:>22}" for title in sides))
    for name in columns[0]:
        peers = cell(name, theirs[name]).removesuffix(" (1x)") if name in theirs else ""
        print(f"{name:38}{peers:>16}", *(f"{cell(name, column[name]):>22}" for column in columns))
    errors = [sum(load.errors for load in each.loads.values()) if each else "" for each in (peer, *sides.values())]
    print(f"{'Errors':38}{errors[0]:>16}", *(f"{count:>22}" for count in errors[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-prefect", action="store_true")
    arguments = parser.parse_args()
    url, effort = arguments.postgresql, (arguments.seconds, arguments.rounds)
    for package in ("apps", "config"):  # as pip does on installing, and has done for Prefect
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)

    peer = measure_prefect(url, *effort) if url and not arguments.without_prefect else None
    sides = {"Runcap, default": measure_runcap("", *effort)}
    if url:
        sides["Runcap on PostgreSQL"] = measure_runcap(url, *effort)
    show(sides, peer)


if __name__ == "__main__":
    main()
