"""Memory under steady load, minute by minute. It needs wrk.

python -m benchmarks.soak [--postgresql URL] [--minutes N]
"""

import argparse
from functools import partial

from benchmarks.harness import Installation
from benchmarks.load import drive, memory_mib
from benchmarks.throughput import LIVE_RUNS, NAMED_START, REPORT, START, set_up_three_limits, start_runs


def soak(postgresql_url: str, minutes: int) -> None:
    with Installation(postgresql_url) as installation:
        key, server = installation.new_workspace(), installation.serve()
        set_up_three_limits(http := server.client(key))
        start_runs(http, "live", LIVE_RUNS)
        print(f"At rest: {memory_mib(server.process.pid):.0f} MiB")
        for minute in range(1, minutes + 1):
            load = partial(drive, server.url, connections=16, key=key, runs=LIVE_RUNS, first=minute * 10**7)
            loads = [
                load("/api/v1/runs", NAMED_START, seconds=29),
                load("/api/v1/runs/live{n}/usage", REPORT, seconds=29),
                load("/api/v1/batch", {"commands": [{"op": "start", **START}] * 100}, seconds=2),
            ]
            done = f"{sum(each.answered for each in loads):,} requests, {sum(each.errors for each in loads)} errors"
            print(f"Minute {minute}: {memory_mib(server.process.pid):.0f} MiB, {done}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--minutes", type=int, default=10)
    arguments = parser.parse_args()
    soak(arguments.postgresql, arguments.minutes)
