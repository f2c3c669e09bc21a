"""Several workspaces at once: a quiet one beside a flooded one, overload, and what a start costs PostgreSQL.

    python -m benchmarks.tenants [--postgresql URL]

It needs wrk, and 10,000 open files. For the last part, PostgreSQL must be on this machine.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import psycopg

from benchmarks.harness import Installation
from benchmarks.load import Load, drive
from benchmarks.throughput import LIVE_RUNS, NAMED_START, REPORT, START, set_up_three_limits, start_runs

_SECONDS = 5
_WORKSPACES = 32
_OVERLOAD = 4000  # connections

Drive = Callable[..., Load]


def show_neighbours(load: Drive, quiet_key: str, flooded_key: str) -> None:
    start = partial(load, "/api/v1/runs", START)
    quiet = partial(start, key=quiet_key, connections=1, seconds=_SECONDS)
    alone = quiet()
    print(f"A quiet workspace alone: p50 {alone.p50_ms:.1f} ms, p99 {alone.p99_ms:.1f} ms")
    for connections in (16, _OVERLOAD):
        with ThreadPoolExecutor(1) as pool:
            flooding = pool.submit(start, key=flooded_key, connections=connections, seconds=_SECONDS + 4, patient=True)
            time.sleep(3)
            beside, flood = quiet(), flooding.result()
        ratio = beside.p99_ms / alone.p99_ms
        print(f"Beside {connections:,} connections: p50 {beside.p50_ms:.1f} ms, p99 {beside.p99_ms:.1f} ms", end="")
        print(f" ({ratio:.1f}x), {beside.errors} refused")
        refused = flood.errors / (_SECONDS + 4)
        print(f"  the flood: {flood.per_second:,.0f} starts and {refused:,.0f} refusals a second", end="")
        print(f", p50 {flood.p50_ms:.0f} ms, p99 {flood.p99_ms:.0f} ms")


def show_database_costs(load: Drive, keys: list[str], database_url: str) -> None:
    with psycopg.connect(database_url, autocommit=True) as database:

        def used() -> tuple[float, int]:
            """The processor time of the whole server, with its processes that have ended, and the database's size."""
            ((size,),) = database.execute("SELECT pg_database_size(current_database())")
            server = psutil.Process(database.info.backend_pid).parent()
            assert server
            return sum(sum(process.cpu_times()[:4]) for process in (server, *server.children())), size

        for number, (name, path, body, shared) in enumerate(
            (name, path, body, shared)
            for shared in (keys, keys[:1])
            for name, path, body in (("Starts", "/runs", NAMED_START), ("Reports", "/runs/live{n}/usage", REPORT))
        ):
            options = {"key": " ".join(shared), "runs": LIVE_RUNS, "first": number * 10**7}
            before = used()
            result = load(f"/api/v1{path}", body, connections=16, seconds=_SECONDS, **options)
            seconds, size = ((now - then) / result.answered for now, then in zip(used(), before, strict=True))
            print(f"{name} over {len(shared)} workspaces: {result.per_second:,.0f} a second", end="")
            print(f", each {seconds * 1000:.2f} ms of PostgreSQL's processor and {size:.0f} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    url = parser.parse_args().postgresql
    resource.setrlimit(resource.RLIMIT_NOFILE, (10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with Installation(url) as installation:
        keys = [installation.new_workspace() for _ in range(_WORKSPACES if url else 2)]
        server = installation.serve()
        for key in keys:
            set_up_three_limits(http := server.client(key))
            start_runs(http, "live", LIVE_RUNS)
        load = partial(drive, server.url)
        if url:
            show_database_costs(load, keys, installation.environment["RUNCAP_DATABASE_URL"])
        show_neighbours(load, *keys[:2])


if __name__ == "__main__":
    main()
