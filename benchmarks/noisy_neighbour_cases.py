"""The noisy tenants of `benchmarks.noisy_neighbour`. Import it after django.setup().

Each case sets its workspace up, is noisy inside `measured`, and returns how that went for itself.
"""

import json
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import httpx
from django.db import connection

from apps.core import clock
from apps.runs.models import LedgerEntry, Run, RunStatus
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.models import Workflow
from apps.workspaces.locks import locked
from apps.workspaces.permissions import ADMINS
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.keys import create_key
from benchmarks.decisions_seed import new_workspace
from benchmarks.harness import Server
from benchmarks.history import insert_rows
from benchmarks.load import memory_mib
from benchmarks.throughput import REPORT, START

_SECONDS = 3
_RUNS = 100_000
_SLOTS = {"kind": "parallel", "scope": "project", "subject": "core"}
_TOKENS = {"kind": "tokens", "scope": "workspace", "period": "month"}


class NoisyTenant:
    def __init__(self, server: Server, slug: str, quiet_asking: Callable[[], AbstractContextManager[None]]) -> None:
        self.server, self._quiet_asking = server, quiet_asking
        self.access, self.key = new_workspace(slug)
        self.http = server.client(self.key)
        self.send("POST", "/projects", {"slug": "core"})
        self.send("POST", "/projects/core/workflows", {"slug": "review"})
        self.took = ""

    @contextmanager
    def measured(self) -> Iterator[None]:
        with self._quiet_asking():
            began = time.monotonic()
            yield
            self.took = f"{time.monotonic() - began:.1f} s"

    def send(self, method: str, path: str, body: Any = None) -> Any:
        response = self.http.request(method, path, json=body).raise_for_status()
        return response.json() if response.content else None

    def limit(self, maximum: int, place: dict[str, str]) -> str:
        return f"/limits/{self.send('POST', '/limits', {**place, 'maximum': maximum})['id']}"

    def repeat(self, path: str, body: Any, callers: int = 1) -> str:
        """Each caller sends the request again and again."""
        content, statuses = json.dumps(body).encode(), Counter[int]()

        def keep_sending(until: float) -> None:
            while time.monotonic() < until:
                try:
                    statuses[self.http.post(path, content=content).status_code] += 1
                except httpx.TransportError:
                    statuses[0] += 1

        with self.measured(), ThreadPoolExecutor(callers) as pool:
            list(pool.map(keep_sending, [time.monotonic() + _SECONDS] * callers))
        answers = (f"{count:,} answered {status or 'nothing'}" for status, count in sorted(statuses.items()))
        return f"{', '.join(answers)} in {self.took}"

    @contextmanager
    def connections(self, requests: list[bytes]) -> Iterator[list[socket.socket]]:
        """Sends each on a connection of its own, and reads no answer."""
        with ExitStack() as stack:
            sockets = []
            for request in requests:
                with suppress(OSError):
                    each = stack.enter_context(socket.create_connection(("127.0.0.1", self.server.port), timeout=5))
                    each.sendall(request)
                    sockets.append(each)
            yield sockets

    def add_rows(self, count: int, model: Any, **columns: Any) -> None:
        """`{id}` in a column stands for the row's id."""
        workflow = Workflow.objects.get(workspace_id=self.access.workspace_id, slug="review")
        place = {"workspace_id": workflow.workspace_id, "project_id": workflow.project_id, "workflow_id": workflow.pk}
        with locked(workflow.workspace_id) as lock:
            filled = {name: str(sql).format(id=f"{lock.last_id + 1} + n") for name, sql in columns.items()}
            insert_rows(count, model, "true", id=f"{lock.last_id + 1} + n", **place, **filled)
            lock.last_id += count
        rebuild_totals(workflow.workspace_id)
        if connection.vendor == "postgresql":  # as its own housekeeping would have by now
            connection.cursor().execute(f"VACUUM ANALYZE {model._meta.db_table}")

    def add_runs(self, count: int, status: RunStatus, lease_seconds: int = 3600) -> None:
        """They are named r0, r1, ..."""
        lease = {"started_at": _time_in(0), "start_position": "{id}", "due_at": _time_in(lease_seconds)}
        columns = {"external_id": "'r' || n", "status": f"'{status}'", "created_at": _time_in(0), "lease_seconds": 3600}
        self.add_rows(count, Run, **columns, **(lease if status == RunStatus.RUNNING else {}))

    def wait_until_none(self, status: RunStatus) -> None:
        while Run.objects.filter(workspace_id=self.access.workspace_id, status=status).exists():
            time.sleep(0.1)


def _time_in(seconds: int) -> str:
    moment = clock.now() + timedelta(seconds=seconds)
    return f"TIMESTAMPTZ '{moment}'" if connection.vendor == "postgresql" else f"'{moment:%Y-%m-%d %H:%M:%S.%f}'"


def _head(key: str, method: str, path: str, length: int = 0) -> bytes:
    headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}"
    return f"{method} /api/v1{path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


def _unanswered(sockets: list[socket.socket]) -> int:
    count = 0
    for each in sockets:
        each.setblocking(False)
        try:
            each.recv(1)
        except BlockingIOError:
            count += 1
        except OSError:
            pass
    return count


def nothing(noisy: NoisyTenant) -> str:
    with noisy.measured():
        time.sleep(_SECONDS)
    return "is idle"


def stalled_bodies(noisy: NoisyTenant) -> str:
    second_key = create_key(noisy.access, name="second", role=role_by_name(noisy.access, ADMINS))[1]
    requests = [_head(key, "POST", "/runs", 1000) + b'{"workflow"' for key in (noisy.key, second_key)] * 250
    with noisy.measured(), noisy.connections(requests) as sockets:
        time.sleep(_SECONDS)
        return f"{_unanswered(sockets):,} of {len(requests)} requests that stopped mid-body are still open"


def long_polls(noisy: NoisyTenant, count: int) -> str:
    """Also times a third workspace's hand-over: from a run's finish until the next in line hears that it may go."""
    other = NoisyTenant(noisy.server, f"beside-{count}-polls", nullcontext)
    other.limit(1, _SLOTS)
    first, second = (other.send("POST", "/runs", START)["id"] for _ in range(2))

    def wait_for_slot() -> None:
        while (response := other.http.get(f"/runs/{second}?wait=10")).json().get("directive") != "go":
            time.sleep(int(response.headers.get("Retry-After", 0)))

    polls = [_head(noisy.key, "GET", "/events?after=now&wait=25")] * count
    with noisy.measured(), noisy.connections(polls) as sockets, ThreadPoolExecutor(1) as pool:
        time.sleep(_SECONDS)
        waiting = pool.submit(wait_for_slot)
        time.sleep(0.5)
        began = time.monotonic()
        while not other.http.post(f"/runs/{first}/finish", json={"outcome": "completed"}).is_success:
            time.sleep(0.1)
        waiting.result()
        hand_over = (time.monotonic() - began) * 1000
        return f"{_unanswered(sockets):,} are waiting; another workspace's hand-over took {hand_over:,.0f} ms"


def large_triggers(noisy: NoisyTenant) -> str:
    memory = partial(memory_mib, noisy.server.process.pid)
    before = memory()
    answers = noisy.repeat("/runs", {**START, "payload": "x" * 1_000_000}, callers=64)
    at_the_end = memory()
    time.sleep(10)
    return f"{answers}; {before:,.0f} MiB before, {at_the_end:,.0f} at the end and {memory():,.0f} after 10 s"


def resend(noisy: NoisyTenant, command: Callable[[str], dict[str, str]]) -> str:
    noisy.limit(0, _SLOTS)
    noisy.add_runs(95_000, RunStatus.ON_HOLD)
    return noisy.repeat("/batch", {"commands": [command(f"r{number}") for number in range(0, 95_000, 95)]})


def largest_batches(noisy: NoisyTenant) -> str:
    noisy.limit(10**15, _TOKENS)
    noisy.add_runs(1000, RunStatus.RUNNING)
    reports = [{"op": "usage", "run": f"r{number}", **REPORT, "id": None} for number in range(1000)]
    return noisy.repeat("/batch", {"commands": reports}, callers=4)


def heavy_decisions(noisy: NoisyTenant) -> str:
    rule = {"name": "negative", "when": "attributes.items.exists(item, item < 0)", "effect": "block"}
    noisy.send("PUT", "/policies/lists", {"actions": ["*"], "rules": [rule]})
    noisy.send("POST", "/policies/lists/publish")
    request = {"action": "order.create", "attributes": {"items": list(range(5000))}}
    assert noisy.send("POST", "/decisions", request)["result"] == "allow"
    return noisy.repeat("/batch", {"commands": [{"op": "decide", **request}] * 200})


def release_runs(noisy: NoisyTenant) -> str:
    slots = noisy.limit(0, _SLOTS)
    noisy.add_runs(_RUNS, RunStatus.ON_HOLD)
    with noisy.measured():
        noisy.send("PATCH", slots, {"maximum": _RUNS})
        noisy.wait_until_none(RunStatus.ON_HOLD)
    return f"released {_RUNS:,} runs in {noisy.took}"


def stop_runs(noisy: NoisyTenant) -> str:
    tokens = noisy.limit(1000, _TOKENS)
    noisy.add_runs(_RUNS, RunStatus.RUNNING)
    with noisy.measured():
        noisy.send("PATCH", tokens, {"maximum": 0})
        noisy.wait_until_none(RunStatus.RUNNING)
    return f"stopped {_RUNS:,} runs in {noisy.took}"


def delete_project(noisy: NoisyTenant) -> str:
    noisy.limit(0, _SLOTS)
    noisy.add_runs(_RUNS, RunStatus.ON_HOLD)
    with noisy.measured():
        noisy.send("DELETE", "/projects/core")
        noisy.wait_until_none(RunStatus.ON_HOLD)
    return f"cancelled {_RUNS:,} runs in {noisy.took}"


def expire_leases(noisy: NoisyTenant) -> str:
    noisy.add_runs(_RUNS, RunStatus.RUNNING, lease_seconds=5)
    with noisy.measured():
        noisy.wait_until_none(RunStatus.RUNNING)
    return f"lost {_RUNS:,} leases within {noisy.took}"


def _workflows(count: int) -> dict[str, Any]:
    return {"projects": [{"slug": "many", "workflows": [{"slug": f"w{number}"} for number in range(count)]}]}


def change_limits(noisy: NoisyTenant) -> str:
    noisy.send("PUT", "/config", _workflows(250))
    limits = [
        {"kind": "tokens", "scope": "workflow", "subject": f"many/w{number}", "period": period}
        for number in range(250)
        for period in ("run", "day", "week", "month")
    ]
    with noisy.measured():
        for maximum in (1000, 2000):
            noisy.send("PUT", "/config", {"limits": [{**limit, "maximum": maximum} for limit in limits]})
        noisy.send("PUT", "/config?prune=true", {"limits": []})
    return f"created, changed and removed {len(limits):,} limits in {noisy.took}"


def change_workflows(noisy: NoisyTenant) -> str:
    with noisy.measured():
        noisy.send("PUT", "/config", _workflows(1000))
        noisy.send("DELETE", "/projects/many")
    return f"created and deleted a project of 1,000 workflows in {noisy.took}"


def change_timezone(noisy: NoisyTenant) -> str:
    entries, tokens = 500_000, noisy.limit(10**15, _TOKENS)
    times = dict.fromkeys(("recorded_at", "counted_at"), _time_in(0))
    noisy.add_rows(entries, LedgerEntry, **times, position="{id}", run_id="{id}", kind="'report'", tokens=1)
    roll_up()
    with noisy.measured():
        noisy.send("PATCH", "/workspace", {"timezone": "Asia/Tokyo"})
    assert noisy.send("GET", tokens)["used"] == entries
    return f"recounted {entries:,} ledger entries in {noisy.took}"


CASES: dict[str, Callable[[NoisyTenant], str]] = {
    "nothing": nothing,
    "stalled-bodies": stalled_bodies,
    "100-long-polls": partial(long_polls, count=100),
    "10000-long-polls": partial(long_polls, count=10_000),
    "large-triggers": large_triggers,
    "resend-triggers": partial(resend, command=lambda run: {"op": "start", "id": run, **START}),
    "resend-heartbeats": partial(resend, command=lambda run: {"op": "heartbeat", "run": run}),
    "largest-batches": largest_batches,
    "heavy-decisions": heavy_decisions,
    "change-limits": change_limits,
    "change-workflows": change_workflows,
    "change-timezone": change_timezone,
    "release-runs": release_runs,
    "stop-runs": stop_runs,
    "delete-project": delete_project,
    "expire-leases": expire_leases,
}
