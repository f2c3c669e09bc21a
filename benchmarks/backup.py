"""How backup, restore and pruning grow with the ledger, and what a backup costs the requests beside it.

python -m benchmarks.backup [--postgresql URL] [--entries N]
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.harness import Installation

SMALL = 10_000
REPORTS_IN_A_RUN = 10
SPAN_SECONDS = 90 * 86400


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # the command's own, without PostgreSQL's
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:9.1f}{self.cpu_seconds:8.1f}{self.mib:10.0f}"


def cost_of(installation: Installation, *arguments: str, meanwhile: Callable[[], None] = lambda: None) -> Cost:
    began, cpu_seconds, peak = time.monotonic(), 0.0, 0
    command = psutil.Popen([*installation.program, *arguments], env=installation.environment, stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):
            cpu_seconds, peak = sum(command.cpu_times()[:2]), max(peak, command.memory_info().rss)
        meanwhile()
        time.sleep(0.02)
    if command.returncode:
        raise RuntimeError(f"runcap {arguments[0]} failed")
    return Cost(time.monotonic() - began, cpu_seconds, peak / 2**20)


def add_workspace(entries: int) -> None:
    """Finished runs over ninety days, each with a payload. `n` numbers them, and `k` a run's entries."""
    from django.db import connection

    from apps.runs.models import LedgerEntry, Payload, Run
    from apps.workspaces.access import command_access
    from apps.workspaces.locks import locked
    from apps.workspaces.services.workspaces import create_workspace
    from benchmarks.history import insert_rows

    workspace = create_workspace(command_access(0, "benchmark").actor, slug=f"of-{entries}")
    runs, place = entries // REPORTS_IN_A_RUN, {"workspace_id": workspace.pk, "project_id": 1, "workflow_id": 1}
    seconds = f"{time.time() - SPAN_SECONDS} + n * {SPAN_SECONDS / runs}"
    at = f"to_timestamp({seconds})" if connection.vendor == "postgresql" else f"datetime({seconds}, 'unixepoch')"
    payload = f"""'{{"ticket": ' || n || ', "body": "{"words " * 40}"}}'"""
    with locked(workspace.pk) as lock:
        run_id = f"{lock.last_id + 1} + n * {REPORTS_IN_A_RUN + 1}"
        times = dict.fromkeys(("created_at", "started_at", "finished_at"), at)
        run = {"external_id": "'run-' || n", "status": "'completed'", "lease_seconds": 60, "payload_bytes": 270}
        insert_rows(runs, Run, "true", id=run_id, **place, **times, **run)
        insert_rows(runs, Payload, "true", id=run_id, workspace_id=workspace.pk, text=payload)
        times = dict.fromkeys(("recorded_at", "counted_at"), at)
        ids = dict.fromkeys(("id", "position"), f"{run_id} + 1 + k")
        amounts = dict.fromkeys(("tokens", "input_tokens", "cost"), "n % 9001 * 7919 + k")
        report = {"kind": "'report'", "report_id": "'call-' || n || '-' || k", "model_name": "'opus'", "run_id": run_id}
        insert_rows(runs, LedgerEntry, "true", REPORTS_IN_A_RUN, **place, **times, **ids, **amounts, **report)
        lock.last_id += runs * (REPORTS_IN_A_RUN + 1)


def time_a_start(http: httpx.Client, milliseconds: list[float]) -> None:
    began = time.perf_counter()
    http.post("/runs", json={"workflow": "core/review"}).raise_for_status()
    milliseconds.append(1000 * (time.perf_counter() - began))


def spread(milliseconds: list[float]) -> str:
    return f"median {statistics.median(milliseconds):.1f} ms, longest {max(milliseconds):.1f} ms"


def measure_pruning() -> None:
    from django.conf import settings

    from apps.retention.services import prune
    from apps.runs.models import Payload

    settings.RETENTION_DAYS, before = 80, Payload.objects.count()
    steps: list[float] = []
    prune(rest=lambda seconds: steps.append(1000 * seconds))
    print(f"Pruning {before - Payload.objects.count():,} runs took {len(steps):,} steps: {spread(steps)}")
    steps.clear()
    prune(rest=lambda seconds: steps.append(1000 * seconds))
    print(f"With nothing left to prune, each workspace: {spread(steps)}")


def measure(source: Installation, postgresql_url: str, entries: int) -> None:
    http = source.serve("--workers", "1", "--no-jobs").client(source.new_workspace())
    http.post("/projects", json={"slug": "core"}).raise_for_status()
    http.post("/projects/core/workflows", json={"slug": "review"}).raise_for_status()
    source.load_django()

    print(f"{'Ledger entries':>14}  {'':24}{'seconds':>9}{'CPU s':>8}{'peak MiB':>10}{'file MiB':>10}")
    for size in (SMALL, entries):
        add_workspace(size)
        file, during = Path(source.folder, f"{size}.zip"), list[float]()
        cost = cost_of(source, "backup", str(file), meanwhile=partial(time_a_start, http, during))
        print(f"{size:14,}  {'backup':24}{cost}{file.stat().st_size / 2**20:10.1f}", flush=True)
        for name, url in {"SQLite": "", **({"PostgreSQL": postgresql_url} if postgresql_url else {})}.items():
            with Installation(url) as target:
                print(f"{size:14,}  {f'restore to {name}':24}{cost_of(target, 'restore', str(file))}", flush=True)

    alone: list[float] = []
    for _ in range(100):
        time_a_start(http, alone)
        time.sleep(0.02)
    print(f"A start during the large backup: {spread(during)}. Alone: {spread(alone)}")
    measure_pruning()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL", help="backs up from it, and restores to both")
    parser.add_argument("--entries", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with Installation(arguments.postgresql) as source:
        measure(source, arguments.postgresql, arguments.entries)


if __name__ == "__main__":
    main()
