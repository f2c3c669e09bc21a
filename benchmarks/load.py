"""Drives a server on loopback with wrk, which is light enough to share the machine with it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Load(NamedTuple):
    answered: int
    errors: int
    per_second: float
    p50_ms: float
    p99_ms: float


def drive(
    url: str,
    path: str,
    body: Any,
    *,
    connections: int,
    seconds: int,
    key: str = "",
    first: int = 0,
    runs: int = 1,
    patient: bool = False,
) -> Load:
    """`{n}` counts up from `first` with each request; in `path` it wraps round at `runs`.

    `key` may be several, with spaces between them, which are then used round-robin. `patient` callers obey Retry-After.
    """
    wrk = shutil.which("wrk") or sys.exit("This benchmark needs wrk on PATH (Debian: apt-get install wrk).")
    script = Path(__file__).with_name("load.lua")
    environment = {"PATH_TEMPLATE": path, "BODY": json.dumps(body), "FIRST": str(first), "RUNS": str(runs)}
    output = subprocess.run(
        [wrk, "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={script}", url],
        env=os.environ | environment | {"KEYS": key, "PATIENT": "yes" if patient else ""},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    answered, errors, duration, p50, p99 = map(float, output.rpartition("RESULT")[2].split())
    return Load(int(answered), int(errors), answered / duration, p50, p99)


def median(loads: list[Load]) -> Load:
    """The run with the middle rate, and the errors of them all."""
    middle = sorted(loads, key=lambda load: load.per_second)[(len(loads) - 1) // 2]
    return middle._replace(errors=sum(load.errors for load in loads))


def memory_mib(pid: int) -> float:
    """The proportional set size of a process and all its descendants."""
    parent = psutil.Process(pid)
    return float(sum(each.memory_full_info().pss for each in (parent, *parent.children(recursive=True))) / 2**20)
