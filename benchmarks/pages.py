"""How long each page takes with 1,000 limits, 200 projects and a million runs.

python -m benchmarks.pages [--postgresql URL] [--runs N]
"""

import argparse
import statistics
import sys
import time

import httpx

from benchmarks.harness import Installation

TARGET_MS = 150
REPEATS = 5

_FOR_EVERYONE = [
    *("", "limits/", "limits/?status=at_limit", "limits/1/", "limits/4/", "runs/", "runs/-/history/"),
    *("runs/-/history/?status=skipped", "runs/-/history/?status=failed", "runs/run-200/", "audit/", "plan/"),
    *("projects/", "projects/team-0/", "projects/team-0/limits/?include_parents=on"),
    "projects/team-0/workflows/review/",
]
_FOR_ADMINS = [
    *("limits/?search=team-19", "limits/new/executions/", "limits/4/edit/", "runs/?waiting=100", "runs/live-2999/"),
    *("runs/-/history/?project=team-7", "runs/-/history/?reason=limit_full", "runs/-/history/?run=run-5"),
    *("runs/-/history/?workflow=team-7/review&status=failed", "runs/-/history/?project=team-7&reason=withdrawn"),
    *("audit/?actor=nobody", "models/", "security/", "security/invite/", "security/roles/", "security/keys/"),
    "settings/",
]


def measure(installation: Installation, runs: int) -> float:
    """Prints the table, and returns the slowest page's time."""
    from django.conf import settings
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from benchmarks.pages_seed import seed

    admin, lead = seed(runs)
    server = installation.serve("--workers", "1", "--no-jobs")
    print(f"{'Page':<56}{'As':<7}{'Queries':>8}{'Median ms':>11}")
    slowest = 0.0
    for role, person, paths in (("admin", admin, _FOR_EVERYONE + _FOR_ADMINS), ("lead", lead, _FOR_EVERYONE)):
        in_process = Client(SERVER_NAME="localhost")  # only to count queries
        in_process.force_login(person)
        cookies = {settings.SESSION_COOKIE_NAME: in_process.cookies[settings.SESSION_COOKIE_NAME].value}
        with httpx.Client(base_url=f"{server.url}/w/big/", cookies=cookies, trust_env=False, timeout=60) as http:
            for path in paths:
                with CaptureQueriesContext(connection) as queries:
                    in_process.get(f"/w/big/{path}")
                milliseconds = statistics.median(_time(http, path) for _ in range(REPEATS))
                slowest = max(slowest, milliseconds)
                print(f"/{path:<55}{role:<7}{len(queries):>8}{milliseconds:>11.0f}")
    connection.close()
    return slowest


def _time(http: httpx.Client, path: str) -> float:
    started = time.perf_counter()
    http.get(path).raise_for_status()
    return (time.perf_counter() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with Installation(options.postgresql) as installation:
        installation.load_django()
        slowest = measure(installation, options.runs)
    print(f"The slowest page took {slowest:.0f} ms. The target is {TARGET_MS} ms.")
    sys.exit(slowest >= TARGET_MS)


if __name__ == "__main__":
    main()
