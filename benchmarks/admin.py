"""How long the Django admin's lists and the usage selectors take, over the pages benchmark's million runs.

python -m benchmarks.admin [--postgresql URL] [--runs N]
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from functools import partial

from benchmarks.harness import Installation

_LISTS = [
    *("runs/run/", "runs/run/?status__exact=cancelled", "runs/run/?reason__exact=limit_full", "runs/run/?q=run-200"),
    *("runs/run/?project__id__exact=1", "runs/ledgerentry/", "runs/ledgerentry/?q=run-200", "runs/intervention/"),
    *("limits/limit/", "projects/project/", "audit/auditentry/"),
]


def _report(what: str, work: Callable[[], object]) -> None:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    milliseconds = 1000 * statistics.median(timeit.repeat(work, number=1, repeat=5))
    with CaptureQueriesContext(connection) as queries:
        work()
    print(f"{what:<56}{len(queries):>8}{milliseconds:>11.0f}")


def measure(runs: int) -> None:
    from django.db import connection
    from django.test import Client

    from apps.limits.matrix import Scope
    from apps.limits.meter import Reading
    from apps.usage import selectors
    from apps.workspaces.access import command_access
    from apps.workspaces.selectors import workspace_by_slug
    from benchmarks.pages_seed import seed

    people = seed(runs)
    print(f"{'':<56}{'Queries':>8}{'Median ms':>11}")
    access = command_access(workspace_by_slug("big").pk, "benchmark")
    reading = Reading(access.workspace_id)
    given = (access, reading, selectors.last_days(reading, 31))
    for scope in (Scope.PROJECT, Scope.WORKFLOW, Scope.MODEL):
        _report(f"usage: a month by {scope}", partial(selectors.totals, *given, scope))
    for scope in Scope:
        _report(f"usage: a {scope}'s days", partial(selectors.daily, *given, reading.configuration.subjects(scope)[0]))
    _report("usage: a limit's days", partial(selectors.daily_for_limit, *given, reading.configuration.caps[1]))

    client = Client(SERVER_NAME="localhost")

    def open_page(path: str) -> None:
        assert client.get(f"/admin/{path}").status_code == 200, path

    for role, person in zip(("admin", "lead"), people, strict=True):
        client.force_login(person)
        for path in _LISTS:
            _report(f"{role}: {path}", partial(open_page, path))
    connection.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with Installation(options.postgresql) as installation:
        installation.load_django()
        measure(options.runs)


if __name__ == "__main__":
    main()
