"""What the interfaces benchmark asks of the API, the client and the commands."""

import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import yaml
from runcap_client import Runcap

from benchmarks.harness import Installation, Server

WORKFLOWS_IN_A_PROJECT = 5


class Size(NamedTuple):
    history: int  # runs, and as many reports, decisions, events and deliveries
    projects: int  # of 20 limits each
    workspaces: int


class Credentials(NamedTuple):
    keys: dict[str, str]
    cookies: dict[str, str]


class Timing(NamedTuple):
    group: str
    case: str
    milliseconds: float


def timed(group: str, case: str, work: Callable[[], object], repeats: int = 5) -> Timing:
    return Timing(group, case, 1000 * statistics.median(timeit.repeat(work, number=1, repeat=repeats)))


def policy(action: str, most: int = 10**12) -> dict[str, Any]:
    counter = {"name": "total", "measure": "sum", "field": "amount", "group_by": ["customer"], "window_seconds": 3600}
    rule = {"name": "cap", "when": f"counters.total.projected > {most}", "effect": "block"}
    return {"actions": [action], "counters": [counter], "rules": [rule]}


def document(projects: int, maximum: str = "900B") -> dict[str, Any]:
    flows = [f"w{number}" for number in range(WORKFLOWS_IN_A_PROJECT)]
    actions = {"closures": "account.close", "deletions": "file.delete", "refunds": "refund.*"}
    return {
        "projects": [{"slug": f"p{n}", "workflows": [{"slug": flow} for flow in flows]} for n in range(projects)],
        "limits": [
            {"kind": "tokens", "scope": "workflow", "subject": f"p{n}/{flow}", "period": period, "maximum": maximum}
            for n in range(projects)
            for flow in flows
            for period in ("day", "week", "month", "run")
        ],
        "policies": [{"slug": slug, **policy(action)} for slug, action in actions.items()],
    }


_PROPOSAL = "kind=tokens&scope=workflow&subject=p0/w0&period=day"
_READS = {
    "API: runs": """runs runs/run-7 runs/run-7/usage runs?status=completed runs?status=failed runs?status=on_hold
        runs?reason=lease_expired runs?project=p0 runs?project={last} runs?workflow={last}/w4 runs?workflow=w4
        runs?workflow=p0/w0&status=failed runs?project=p0&reason=lease_expired runs?workflow=w0&status=failed""",
    "API: decisions": """decisions decisions/decision-7 decisions?state=settled decisions?state=expired
        decisions?state=awaiting_approval decisions?result=require_approval decisions?action=account.close
        decisions?unresolved=true decisions?unauthorized=true decisions?policy=closures decisions?policy=refunds
        decisions?policy=refunds&verdict=block decisions?policy=closures&state=settled
        decisions?policy=refunds&state=settled decisions?policy=refunds&action=account.close
        decisions?action=account.close&state=settled decisions?action=refund.create&state=expired
        decisions?action=refund.create&result=require_approval decisions?state=settled&result=block
        decisions?action=refund.create&result=block policies/refunds/counters/total""",
    "API: limits and other configuration": """workspace projects projects/p0/workflows models unmatched-models
        unpriced-models prices increases policies policies/refunds/versions limits limits/1 limits/1/forecast
        limits?status=at_limit limits?search=w4""",
    "API: audit trail": "audit audit?entity_type=workspace audit?actor=nobody audit?until=2001-01-01T00:00:00Z",
    "API: events, alerts and delivery logs": """events events?after=now alerts alert-thresholds alert-recipients
        alert-recipients/1/deliveries webhooks webhooks/1/deliveries webhooks/1/deliveries?status=failed""",
    "API: usage, suggestion and replay": f"""usage usage?by=workflow usage?by=step&since={{last_year}}
        usage/suggestion?{_PROPOSAL} usage/replay?{_PROPOSAL}&maximum=1000000""",
    "API: pages of 1,000": " ".join(f"{name}?page_size=1000" for name in ("runs", "decisions", "limits", "events")),
}


def _send(http: httpx.Client, method: str, path: str, body: Any = None) -> None:
    answer = http.request(method, path, json=body)
    assert answer.is_success, f"{method} {path}: {answer.status_code} {answer.text[:300]}"


def reads(server: Server, credentials: Credentials, size: Size) -> Iterator[Timing]:
    api = server.client(credentials.keys["admin"])
    for group, paths in _READS.items():
        for path in paths.split():
            filled = path.format(last=f"p{size.projects - 1}", last_year=datetime.now(UTC).date() - timedelta(days=360))
            yield timed(group, path, partial(_send, api, "GET", filled), 3)
    for name in ("busy", "quiet"):
        own = partial(_send, server.client(credentials.keys[name]), "GET", "decisions")
        yield timed("API: decisions", f"a {name} service's own", own, 3)
    pages = httpx.Client(base_url=f"{server.url}/w/big/", cookies=credentials.cookies, trust_env=False, timeout=60)
    for path in ("audit/export.csv", "audit/export.jsonl", "usage/statement.csv"):
        yield timed("Exports", path, partial(_send, pages, "GET", path), 1)


def edits(api: httpx.Client, size: Size) -> Iterator[Timing]:
    send, numbers = partial(_send, api), count(10**9)

    def add_and_remove(path: str, body: dict[str, Any], key: str) -> None:
        send("DELETE", f"{path}/{api.post(path, json=body).raise_for_status().json()[key]}")

    def publish() -> None:
        send("PUT", "policies/refunds", policy("refund.*", next(numbers)))
        send("POST", "policies/refunds/publish", {})

    limit = {"kind": "cost", "scope": "workspace", "period": "day", "maximum": "5000"}
    trial = {"action": "refund.create", "attributes": {"customer": "c", "amount": 5}}
    cases: dict[str, Callable[[], None]] = {
        "change a limit": lambda: send("PATCH", "limits/1", {"maximum": next(numbers)}),
        "add and remove a limit": partial(add_and_remove, "limits", limit, "id"),
        "add and remove a project": partial(add_and_remove, "projects", {"slug": "new"}, "slug"),
        "save and publish a policy": publish,
        "test a policy": partial(send, "POST", "policies/refunds/test", trial),
    }
    for case, work in cases.items():
        yield timed("API: edits", case, work, 3)

    same, changed = document(size.projects), document(size.projects, "800B")
    yield timed("Configuration: export or compare", "export", partial(send, "GET", "config"), 3)
    yield timed("Configuration: export or compare", "compare", partial(send, "PUT", "config?dry_run=true", same), 3)
    yield timed("Configuration: change every limit", "apply", partial(send, "PUT", "config", changed), 1)
    zones = cycle(["Asia/Kathmandu", "America/Sao_Paulo"])
    yield timed("API: change the timezone", "", lambda: send("PATCH", "workspace", {"timezone": next(zones)}), 2)


def client(runcap: Runcap) -> Iterator[Timing]:
    def run() -> None:
        with runcap.run("p0/w0"):
            pass

    def decide() -> None:
        with runcap.decide("refund.create", {"customer": "c", "amount": 5}):
            pass

    group = "Python client"
    yield timed(group, "start and finish a run", run, 50)
    yield timed(group, "decide and report", decide, 50)


def runcapctl(installation: Installation, server: Server, key: str, size: Size) -> Iterator[Timing]:
    folder = installation.folder
    environment = os.environ | {"RUNCAP_URL": server.url, "RUNCAP_KEY": key, "RUNCAP_STATE_DIR": str(folder / "client")}
    (folder / "runcap.yaml").write_text(yaml.safe_dump(document(size.projects)))
    (folder / "response.json").write_text('{"model": "gpt-5", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}')
    _send(server.client(key), "POST", "runs", {"workflow": "p0/w0", "id": "shell"})
    for group, commands in {
        "runcapctl run, usage and runs": ["run p0/w0 -- true", "usage --run shell response.json", "runs"],
        "runcapctl limits, export and apply": ["limits", "export", "apply runcap.yaml"],
    }.items():
        for command in commands:
            arguments = [str(Path(sys.executable).with_name("runcapctl")), *command.split()]
            run = partial(subprocess.run, arguments, env=environment, cwd=folder, capture_output=True, check=True)
            yield timed(group, command, run, 3)


def commands(installation: Installation) -> Iterator[Timing]:
    for group, lines in {
        "runcap workspace and key": ["workspace create new", "key create --workspace=big --role=Members --name=k"],
        "runcap verify": ["usage verify", "audit verify"],
        "runcap backup": ["backup backup.runcap"],
    }.items():
        for line in lines:
            yield timed(group, line.partition(" -")[0], partial(installation.output, *line.split()), 1)
