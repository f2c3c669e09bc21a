"""What a decision costs as its counter grows, and how decisions compare with run starts.

    python -m benchmarks.decisions [--postgresql URL]

Each case is a workspace of its own in one installation, and the cases alternate. Among 100,000 groups every
request goes to a different one, which is the worst case; elsewhere all go to one. It needs wrk.
"""

import argparse
from collections import defaultdict
from typing import Any, NamedTuple

from benchmarks.harness import Installation
from benchmarks.load import Load, drive, median
from benchmarks.throughput import START, set_up_three_limits


class Case(NamedTuple):
    name: str
    groups: int
    entries_per_group: int
    compared_with: str
    customer: str = "0"  # wrk counts `{n}` up


STARTS = "run starts, three limits"
CASES = [
    Case("100 settled in the window", 1, 100, STARTS),
    Case("1,000,000 settled in the window", 1, 1_000_000, "100 settled in the window"),
    Case("10 groups", 10, 1, STARTS),
    Case("100,000 groups", 100_000, 1, "10 groups", "{n}"),
]


def refund_for(customer: str) -> dict[str, Any]:
    return {"action": "refund.create", "attributes": {"customer": customer, "amount": 1, "currency": "GBP"}}


def measure(installation: Installation, seconds: int, rounds: int) -> dict[str, Load]:
    from django.db import connection

    from benchmarks.decisions_seed import new_workspace, seed

    keys = {case.name: seed(f"case-{n}", case.groups, case.entries_per_group) for n, case in enumerate(CASES)}
    _, keys[STARTS] = new_workspace("runs")
    connection.close()
    server = installation.serve()
    set_up_three_limits(server.client(keys[STARTS]))
    work = {STARTS: ("/runs", START), **{case.name: ("/decisions", refund_for(case.customer)) for case in CASES}}

    for case in CASES:
        answer = server.client(keys[case.name]).post("/decisions", json=refund_for("0")).json()
        seen = answer["policies"]["refunds"]["counters"]["refunded"]
        assert (answer["result"], seen["settled"]) == ("allow", case.entries_per_group), answer

    loads: dict[str, list[Load]] = defaultdict(list)
    for round_number in range(-1, rounds):  # the first only warms the processes up
        for name, (path, body) in work.items():
            length, first = 1 if round_number < 0 else seconds, (round_number + 1) * 20_000 % 80_000
            load = drive(
                server.url, f"/api/v1{path}", body, key=keys[name], connections=16, seconds=length, first=first
            )
            loads[name] += [load] if round_number >= 0 else []
    return {name: median(each) for name, each in loads.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--seconds", type=int, default=3, help="of each round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with Installation(options.postgresql) as installation:
        installation.load_django()
        loads = measure(installation, options.seconds, options.rounds)
    compared_with = {case.name: case.compared_with for case in CASES}
    print(f"{'':34}{'per second':>11}{'p50 ms':>9}{'p99 ms':>9}{'errors':>8}{'x starts':>10}{'x smaller case':>16}")
    for name, load in loads.items():
        base = compared_with.get(name, STARTS)
        growth = "" if base == STARTS else f"{load.per_second / loads[base].per_second:.2f}"
        print(
            f"{name:34}{load.per_second:11,.0f}{load.p50_ms:9.1f}{load.p99_ms:9.1f}{load.errors:8}"
            f"{load.per_second / loads[STARTS].per_second:10.2f}{growth:>16}"
        )


if __name__ == "__main__":
    main()
