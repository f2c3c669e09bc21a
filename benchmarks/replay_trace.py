"""Replays a trace of real LLM calls against a running server, under one token limit.

    RUNCAP_URL=... RUNCAP_KEY=... python -m benchmarks.replay_trace TRACE.csv [--maximum N]

The trace is a CSV file with the columns ContextTokens and GeneratedTokens, as in Microsoft's Azure LLM
inference traces. The key needs the Admins role. Each replay makes a project of its own, and deletes it
afterwards; its usage stays in the workspace's ledger, so give it a workspace that has no other use.
"""

import argparse
import csv
import os
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx

COLUMNS = ("ContextTokens", "GeneratedTokens")
MODEL = "traced-model"


class TracedCall(NamedTuple):
    input_tokens: int
    output_tokens: int


class Result(NamedTuple):
    stopped_at: int | None  # the number of the call, from 1
    used: int


def read_trace(path: Path) -> list[TracedCall]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file)
        header = [name.strip().casefold() for name in next(rows, [])]
        if any(header.count(name.casefold()) != 1 for name in COLUMNS):
            raise ValueError(f"line 1 must name the columns {' and '.join(COLUMNS)}, separated by commas")
        calls = []
        for row in rows:
            if not "".join(row).strip():
                continue
            if len(row) != len(header):
                raise ValueError(f"line {rows.line_num} has {len(row)} columns, and the header has {len(header)}")
            cells = [row[header.index(name.casefold())].strip() for name in COLUMNS]
            if not all(cell.isdecimal() for cell in cells):
                raise ValueError(f"line {rows.line_num}: tokens must be plain whole numbers, not {cells}")
            calls.append(TracedCall(*map(int, cells)))
        return calls


def replay(http: httpx.Client, calls: Sequence[TracedCall], maximum: int, *, reserve: bool) -> Result:
    def send(method: str, path: str, **body: Any) -> Any:
        response = http.request(method, path, json=body or None)
        if response.is_error:
            raise httpx.HTTPError(f"{method} {path} answered {response.status_code}: {response.text}")
        return response.json() if response.content else None

    project = f"replay-{uuid.uuid4().hex[:8]}"
    send("POST", "/projects", slug=project)
    try:
        send("POST", f"/projects/{project}/workflows", slug="trace")
        limit = send(
            "POST", "/limits", kind="tokens", scope="project", subject=project, period="month", maximum=maximum
        )
        run = f"/runs/{send('POST', '/runs', workflow=f'{project}/trace')['id']}"

        def may_go_on(number: int, call: TracedCall) -> bool:
            names = {"id": str(number), "model": MODEL}
            if reserve and send("POST", f"{run}/calls", **names, estimated_tokens=sum(call))["directive"] != "go":
                return False
            return bool(send("POST", f"{run}/usage", **names, **call._asdict())["directive"] == "go")

        stopped_at = next((number for number, call in enumerate(calls, 1) if not may_go_on(number, call)), None)
        send("POST", f"{run}/finish", outcome="completed")
        return Result(stopped_at, send("GET", f"/limits/{limit['id']}")["used"])
    finally:
        send("DELETE", f"/projects/{project}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--maximum", type=int, default=10_000_000)
    parser.add_argument("--url", default=os.environ.get("RUNCAP_URL", "http://127.0.0.1:8000"))
    arguments = parser.parse_args()
    if not (key := os.environ.get("RUNCAP_KEY")):
        parser.error("set RUNCAP_KEY to a key with the Admins role")
    try:
        calls = read_trace(arguments.trace)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{arguments.trace}: {error}")

    tokens_in, tokens_out = (sum(call[side] for call in calls) for side in (0, 1))
    print(f"{len(calls):,} calls: {tokens_in:,} tokens in, {tokens_out:,} out")
    replays = [
        ("With room for all", tokens_in + tokens_out + 1, False),
        (f"Maximum {arguments.maximum:,}, reporting after each call", arguments.maximum, False),
        (f"Maximum {arguments.maximum:,}, reserving each call first", arguments.maximum, True),
    ]
    base_url = f"{arguments.url.rstrip('/')}/api/v1"
    with httpx.Client(base_url=base_url, headers={"Authorization": f"Bearer {key}"}, timeout=30) as http:
        for title, maximum, reserve in replays:
            began = time.monotonic()
            try:
                stopped_at, used = replay(http, calls, maximum, reserve=reserve)
            except httpx.HTTPError as error:
                sys.exit(f"{arguments.url}: {error}")
            ending = f"told to stop at call {stopped_at:,}" if stopped_at else "never stopped"
            print(f"{title}: {ending}; used is {used:,}")
            print(f"  ({time.monotonic() - began:.1f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
