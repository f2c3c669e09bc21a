"""The processor time of a start, a reservation and a report, beside that of another revision.

    python -m benchmarks.enforcement --against REVISION

Each side has its own process and SQLite file, with the same three limits. They alternate in short rounds, so
that both meet the same noise. A third side adds a cost limit, which the other revision need not know.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import django
from django.core.management import call_command
from django.test import RequestFactory
from django.urls import resolve

ROOT = Path(__file__).resolve().parent.parent
_SINGLES, _BATCH = 30, 100


def serve_rounds(with_cost_limit: bool) -> None:
    """For each line read, does a round and writes the microseconds that each operation took."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    django.setup()
    output = io.StringIO()
    call_command("migrate", verbosity=0)
    call_command("workspace", "create", "acme", stdout=io.StringIO())
    call_command("key", "create", "--workspace=acme", "--role=Admins", "--name=benchmark", stdout=output)

    requests = RequestFactory(headers={"Authorization": f"Bearer {output.getvalue().strip()}", "Host": "localhost"})

    def post(path: str, **body: Any) -> float:
        request, match = requests.post(f"/api/v1{path}", body, "application/json"), resolve(f"/api/v1{path}")
        began = time.process_time()
        response = match.func(request, **match.kwargs)
        response = response.render() if hasattr(response, "render") else response
        spent = time.process_time() - began
        assert response.status_code < 300, response.content
        return spent * 1e6

    post("/projects", slug="core")
    post("/projects/core/workflows", slug="review")
    post("/limits", kind="tokens", scope="workspace", period="month", maximum=10**15)
    post("/limits", kind="parallel", scope="project", subject="core", maximum=10**15)
    post("/limits", kind="executions", scope="workflow", subject="core/review", period="day", maximum=10**15)
    if with_cost_limit:
        post("/limits", kind="cost", scope="project", subject="core", period="month", maximum="1000000")

    call = {"id": "c", "model": "claude-sonnet-4-5", "estimated_tokens": 1000}
    report = {"id": "c", "model": "claude-sonnet-4-5", "input_tokens": 900, "output_tokens": 100}
    ids = (f"r{number}" for number in count())
    for _ in sys.stdin:
        runs, batch = [next(ids) for _ in range(_SINGLES)], [next(ids) for _ in range(_BATCH)]
        figures = {
            "start": statistics.median(post("/runs", id=run, workflow="core/review") for run in runs),
            "reservation": statistics.median(post(f"/runs/{run}/calls", **call) for run in runs),
            "report": statistics.median(post(f"/runs/{run}/usage", **report) for run in runs),
        }
        for name, commands in {
            "start": [{"op": "start", "id": run, "workflow": "core/review"} for run in batch],
            "reservation": [{"op": "call", "run": run, **call} for run in batch],
            "report": [{"op": "usage", "run": run, **report} for run in batch],
        }.items():
            figures[f"{name}, in a batch"] = post("/batch", commands=commands) / _BATCH
        print(json.dumps(figures), flush=True)


def compare(revision: str, rounds: int) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = subprocess.run(["git", "archive", revision], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "x"], cwd=scratch, input=archive, check=True)
        plain = {name: value for name, value in os.environ.items() if not name.startswith("RUNCAP_")}
        sides = [
            stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-P", __file__, "--side", side],
                    env=plain | {"PYTHONPATH": str(root), "RUNCAP_DATA_DIR": str(scratch / f"data-{side}")},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for side, root in (("other", scratch), ("this", ROOT), ("cost", ROOT))
        ]
        results = [[_one_round(side) for side in sides] for _ in range(rounds)]

    print(f"{'':26}{'other, µs':>11}{'this':>8}{'with a cost limit':>20}")
    for name in results[0][0]:
        other = statistics.median(each[0][name] for each in results)
        this, cost = (statistics.median(each[side][name] / each[0][name] for each in results) for side in (1, 2))
        print(f"{name:26}{other:11.0f}{this:7.2f}x{cost:19.2f}x")


def _one_round(side: Any) -> Any:
    print(file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", default="HEAD", metavar="REVISION")
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        serve_rounds(with_cost_limit=arguments.side == "cost")
    else:
        compare(arguments.against, arguments.rounds)
