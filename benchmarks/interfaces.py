"""How long the API's lists and edits, the exports and the commands take, beside the pages benchmark's data.

python -m benchmarks.interfaces [--postgresql URL] [--runs N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import httpx

from benchmarks.harness import Installation
from benchmarks.throughput import start_runs

_LISTS = [
    *("runs", "runs?page_size=1000", "runs?status=on_hold", "runs?project=team-7", "runs?reason=limit_full"),
    *("runs?workflow=team-7/review&status=failed", "runs/live-2999", "runs/run-200/usage", "limits"),
    *("limits?page_size=1000", "limits?status=at_limit", "limits/1", "projects", "audit", "audit?page_size=1000"),
    *("events", "usage", "usage?by=workflow", "config", "schema"),
]
_EXPORTS = ["audit/export.csv", "audit/export.jsonl", "usage/statement.csv"]
_LONG_QUEUE = 20_000


def _report(what: str, work: Callable[[], object], repeats: int = 3) -> None:
    print(f"{what:<56}{1000 * statistics.median(timeit.repeat(work, number=1, repeat=repeats)):>10.0f}", flush=True)


def measure(installation: Installation, runs: int) -> None:
    from django.conf import settings
    from django.db import connection
    from django.test import Client

    from benchmarks.pages_seed import seed

    session = Client()
    session.force_login(seed(runs)[0])
    connection.close()
    key = installation.output("key", "create", "--workspace=big", "--role=Admins", "--name=benchmark").strip()
    server = installation.serve("--workers", "1", "--no-jobs")
    api = server.client(key)
    cookies = {settings.SESSION_COOKIE_NAME: session.cookies[settings.SESSION_COOKIE_NAME].value}
    pages = httpx.Client(base_url=f"{server.url}/w/big/", cookies=cookies, trust_env=False, timeout=60)

    def send(http: httpx.Client, method: str, path: str, **body: object) -> None:
        http.request(method, path, json=body or None).raise_for_status()

    print(f"{'':<56}{'Median ms':>10}")
    for path in _LISTS:
        _report(f"GET /{path}", partial(send, api, "GET", path))
    maxima, zones = cycle([10**11, 10**12]), cycle(["Asia/Tokyo", "UTC"])
    _report("PATCH a limit", lambda: send(api, "PATCH", "limits/1", maximum=next(maxima)))
    _report("PATCH the timezone", lambda: send(api, "PATCH", "workspace", timezone=next(zones)), repeats=2)
    for path in _EXPORTS:
        _report(f"export {path}", partial(send, pages, "GET", path))

    for command in ("usage verify", "audit verify", "key create --workspace=big --role=Members --name=k"):
        _report(f"runcap {command.partition(' -')[0]}", partial(installation.output, *command.split()), repeats=1)
    environment = os.environ | {"RUNCAP_URL": server.url, "RUNCAP_KEY": key}
    environment["RUNCAP_STATE_DIR"] = str(installation.folder / "client")
    send(api, "POST", "projects", slug="core")
    send(api, "POST", "projects/core/workflows", slug="review")
    for command in ("limits", "runs", "export", "run core/review -- true"):
        arguments = [str(Path(sys.executable).with_name("runcapctl")), *command.split()]
        run = partial(subprocess.run, arguments, env=environment, capture_output=True, check=True)
        _report(f"runcapctl {command}", run)

    start_runs(api, "queued", _LONG_QUEUE)
    _report(f"GET the last of {_LONG_QUEUE:,} waiting runs", partial(send, api, "GET", f"runs/queued{_LONG_QUEUE - 1}"))
    installation.output("workspace", "plan", "big", "--parallel-limit=none")
    _report("release them all at once", partial(send, api, "POST", "runs", workflow="core/review"), repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with Installation(options.postgresql) as installation:
        installation.load_django()
        measure(installation, options.runs)


if __name__ == "__main__":
    main()
