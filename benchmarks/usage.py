"""How long the Usage page and a 90-day replay take over ten million ledger entries.

python -m benchmarks.usage [--postgresql URL] [--entries N]
"""

import argparse
import statistics
import sys
import time
from urllib.parse import urlencode

import httpx

from benchmarks.harness import Installation

PAGE_TARGET_MS, REPLAY_TARGET_MS = 300, 2000
REPEATS = 5

_USAGE_PAGES = [
    *("usage/", "usage/?days=90", "usage/?days=90&by=workflow", "usage/?days=90&by=model", "usage/?days=90&by=step"),
    *("usage/?days=90&project=team-3&by=step", "usage/?days=90&model=model-1&by=workflow"),
    *("usage/?days=7&workflow=team-3/job-3&by=model", "usage/statements/", "usage/statement.csv"),
]


def _proposals(entries: int) -> dict[str, dict[str, object]]:
    """Each of them fills in every window, which is the most work that a replay can have."""
    from benchmarks.usage_seed import DAYS, MODELS, PROJECTS, TOKEN_COST, USUAL_TOKENS, WORKFLOWS

    daily = int(entries / DAYS * USUAL_TOKENS * 0.7)
    limits = [
        ("tokens", "workspace", "", "day", daily),
        ("cost", "workspace", "", "month", daily * 28 * TOKEN_COST // 10**9),
        ("tokens", "project", "team-3", "day", daily // PROJECTS),
        ("executions", "workflow", "team-3/job-3", "day", entries // DAYS // WORKFLOWS // 15),
        ("tokens", "model", "model-1", "day", daily // MODELS),
        ("tokens", "workspace", "", "run", 80_000),
    ]
    names = ("kind", "scope", "subject", "period", "a-maximum")
    return {f"{limit[0]} of a {limit[1]} per {limit[3]}": dict(zip(names, limit, strict=True)) for limit in limits}


def measure(installation: Installation, entries: int) -> bool:
    """Prints the table, and returns whether both targets were met."""
    from django.conf import settings
    from django.db import connection
    from django.test import Client

    from apps.usage.services import roll_up
    from benchmarks.usage_seed import seed

    def analyze() -> None:
        if connection.vendor == "postgresql":  # as its autovacuum would have by now
            with connection.cursor() as cursor:
                cursor.execute("ANALYZE")

    started = time.perf_counter()
    client = Client()
    client.force_login(seed(entries))
    analyze()
    seeded = time.perf_counter()
    roll_up()
    analyze()
    print(f"{entries:,} entries: written in {seeded - started:.0f} s, summed in {time.perf_counter() - seeded:.0f} s")
    connection.close()

    server = installation.serve("--workers", "1", "--no-jobs")
    cookies = {settings.SESSION_COOKIE_NAME: client.cookies[settings.SESSION_COOKIE_NAME].value}
    print(f"{'':<56}{'Median ms':>10}")
    with httpx.Client(base_url=f"{server.url}/w/big/", cookies=cookies, trust_env=False, timeout=60) as http:
        page = max(_time(http, f"/{path}", path, "team-") for path in _USAGE_PAGES)
        replay = max(
            _time(http, f"replay: {name}", f"usage/foresight/?row=a&{urlencode(limit)}", "Latest runs")
            for name, limit in _proposals(entries).items()
        )
        _time(http, "/exceptions/ (no target)", "exceptions/", "in all")
    print(f"Slowest Usage page: {page:.0f} ms, against a target of {PAGE_TARGET_MS}.")
    print(f"Slowest replay: {replay:.0f} ms, against a target of {REPLAY_TARGET_MS}.")
    return page < PAGE_TARGET_MS and replay < REPLAY_TARGET_MS


def _time(http: httpx.Client, label: str, path: str, expected: str) -> float:
    responses = [http.get(path).raise_for_status() for _ in range(REPEATS)]
    if expected not in responses[0].text:
        raise RuntimeError(f"{path} does not show {expected!r}.")
    milliseconds = 1000 * statistics.median(response.elapsed.total_seconds() for response in responses)
    print(f"{label:<56}{milliseconds:>10.0f}")
    return milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--entries", type=int, default=10_000_000)
    options = parser.parse_args()
    with Installation(options.postgresql) as installation:
        installation.load_django()
        met = measure(installation, options.entries)
    sys.exit(not met)


if __name__ == "__main__":
    main()
