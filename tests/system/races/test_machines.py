"""Two web servers and two separate workers on one database and broker, as on several machines."""

import itertools
import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.api import Api
from tests.processes import eventually


@pytest.mark.slow
def test_they_start_together_stay_exact_and_outlive_each_other(empty_installation):
    def serve():
        return empty_installation.serve("--workers", "1", "--no-jobs")

    with ThreadPoolExecutor(4) as pool:  # all four migrate the empty database at once
        *servers, first_worker, _ = pool.map(
            lambda start: start(), [serve, serve, empty_installation.work, empty_installation.work]
        )
    key = empty_installation.new_workspace()
    apis = [Api(key, server) for server in servers]
    apis[0].workflow()
    executions = apis[0].limit(600, "executions", "core")

    numbers, answered, under_way = itertools.count(), {}, threading.Event()

    def trigger(caller):
        while (number := next(numbers)) < 900:
            if number == 200:
                under_way.set()
            body = {"workflow": "core/review", "id": f"r{number}"}
            try:
                answer = apis[caller % 2].request("POST", "/runs", body)
            except httpx.TransportError:
                answer = apis[1].request("POST", "/runs", body)
            answered[body["id"]] = answer.json()["status"]

    with ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(trigger, caller) for caller in range(8)]
        under_way.wait(60)
        os.killpg(servers[0].process.pid, signal.SIGKILL)
        for caller in callers:
            caller.result()
    api = apis[1]
    assert (Counter(answered.values()), api.used(executions)) == ({"running": 600, "skipped": 300}, 600)
    assert {run["id"]: run["status"] for run in api.results("/runs?page_size=1000")} == answered

    # Both workers are offered each release, and then only one is left.
    api.workflow("docs/write")
    slots = api.limit(0, "parallel", "docs")
    api.batch(*[{"op": "start", "workflow": "docs/write"}] * 20)
    api.edit(slots, maximum=10)
    eventually(lambda: api.used(slots) == 10)
    os.killpg(first_worker.process.pid, signal.SIGKILL)
    api.edit(slots, maximum=20)
    eventually(lambda: api.used(slots) == 20)
    events = api.results("/events?page_size=1000")
    assert (
        sorted(Counter(event["data"]["id"] for event in events if event["type"] == "run.released").values()) == [1] * 20
    )
    assert empty_installation.run("usage", "verify").returncode == 0
