"""Forks, signals, and very many runs in one process."""

import asyncio
import sys
import threading

import pytest
from runcap_client import AsyncRuncap, runs

from tests.processes import eventually

FORKING = """
import asyncio, multiprocessing, os, sys, time
from runcap_client import AsyncRuncap, Runcap

runcap, workflow = Runcap(), sys.argv[1]

def own_run():
    run = runcap.run(workflow, id=f"child-{os.getpid()}")
    run.heartbeat_seconds = 0.01
    with run:
        first = run.state
        while run.state is first:  # until a heartbeat is answered
            time.sleep(0.01)
    asyncio.run(AsyncRuncap().attach(run.id).report("opus", tokens=2))

def fork(work):
    if not (pid := os.fork()):
        sys.exit(work())  # through every `with` block, and then atexit
    assert os.waitpid(pid, 0)[1] == 0

def in_a_worker(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    assert process.exitcode == 0

with runcap.run(workflow) as run, runcap.decide("act") as decision, run.call("opus", 1000) as call:
    asyncio.run(AsyncRuncap().runs(most=1))
    fork(own_run)
    fork(run.finish)
    in_a_worker(own_run)
    in_a_worker(lambda: run.call("opus", 10).report(tokens=10))
    print(runcap.request("GET", f"/runs/{run.id}")["status"])
    print(runcap.request("GET", f"/decisions/{decision.id}")["state"])
    call.report(tokens=5)
"""


def test_a_forked_child_leaves_its_parents_work_alone_and_has_runs_of_its_own(live, spawn):
    output, errors = spawn(sys.executable, "-Wignore", "-c", FORKING, live.path).communicate(timeout=60)
    assert (output.split(), errors) == (["running", live.create("/decisions", action="act")["state"]], "")
    parent, *children = live.listed()
    assert [(run["status"], run["tokens"]) for run in children] == [("completed", 2)] * 2
    assert (parent["status"], live.ledger(parent["id"])) == ("completed", [("report", 10), ("report", 5)])


INTERRUPTED = """
import signal, sys, threading
from runcap_client import Runcap

def interrupt_another_thread(_):
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

try:
    with Runcap().run(sys.argv[1], on_wait=interrupt_another_thread):
        pass
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_signal_ends_a_wait_whichever_thread_gets_it(live, spawn):
    live.limit(0, "parallel", live.project)
    assert spawn(sys.executable, "-c", INTERRUPTED, live.path).communicate(timeout=60) == ("interrupted\n", "")
    assert [run["status"] for run in live.listed()] == ["cancelled"]


FORKING_IN_AN_OUTAGE = """
import os, sys
from runcap_client import Runcap, current, transport

transport._RECONNECT_PAUSES = ()
runcap = Runcap(state_dir=sys.executable)  # where no folder can be made
run = runcap.run(sys.argv[1])
run.heartbeat_seconds = 0.01
with run:
    print(flush=True)
    input()
    run.report("opus", tokens=7)  # which is kept in memory
    if os.fork():
        os._exit(0)
    print(flush=True)
    input()
    if not current.current_run():
        own = runcap.run(sys.argv[1], id=sys.argv[2])
        own.heartbeat_seconds = 0.01
        with own:
            input()
"""


def test_a_child_neither_replays_nor_heartbeats_nor_bills_its_parents_run(live, gateway, spawn):
    job = spawn(sys.executable, "-c", FORKING_IN_AN_OUTAGE, live.path, live.project)
    job.stdout.readline()
    gateway.fault = "down"
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    job.wait(60)
    gateway.fault, gateway.passed = None, []
    print(file=job.stdin, flush=True)
    heartbeats = eventually(lambda: [batch for batch in gateway.batches() if live.project in str(batch)])
    job.communicate("\n", timeout=60)
    assert {command["run"] for batch in heartbeats for command in batch} == {live.project}
    assert [(run["status"], run["tokens"]) for run in live.listed()] == [("running", 0), ("completed", 0)]


def test_many_asyncio_runs_take_few_threads_and_share_their_heartbeats(live, monkeypatch):
    count, most_threads, batches = 100, 0, []
    live.limit(count // 2, "parallel", live.project)
    others = set(threading.enumerate())
    client = AsyncRuncap()
    request = (transport := client._client._api.transport).request

    def spy(method, path, body, **options):
        nonlocal most_threads
        most_threads = max(most_threads, len(set(threading.enumerate()) - others))
        batches.append(len(body["commands"]) if path == "/batch" else 0)
        return request(method, path, body, **options)

    monkeypatch.setattr(transport, "request", spy)
    monkeypatch.setattr(runs, "_FRONT_HEARTBEAT_SECONDS", 0.5)

    async def job(may_end):
        run = AsyncRuncap().run(live.path)
        run._run.heartbeat_seconds = 0.5
        async with run:
            await may_end.wait()
            async with await run.call("opus", 10) as call:
                await call.report(tokens=3)

    async def jobs():
        may_end = asyncio.Event()
        everything = asyncio.gather(*(job(may_end) for _ in range(count)))
        await asyncio.to_thread(eventually, lambda: count in batches)
        may_end.set()
        await everything
        return await client.runs(project=live.project)

    assert [(run["status"], run["tokens"]) for run in asyncio.run(jobs())] == [("completed", 3)] * count
    assert most_threads <= 30


@pytest.mark.parametrize("waiters", [1, 12])
def test_a_run_learns_of_its_turn_behind_others_that_never_get_theirs(live, new_project, waiters, monkeypatch):
    monkeypatch.setattr(runs, "_FRONT_HEARTBEAT_SECONDS", 0.1 if waiters > 1 else 600)
    stuck = new_project()
    live.limit(0, "parallel", stuck)
    slots = live.limit(0, "parallel", live.project)

    async def job(workflow, **options):
        async with AsyncRuncap().run(workflow, **options) as run:
            return run.state.status

    async def jobs():
        waiting = []
        others = [asyncio.create_task(job(f"{stuck}/review", on_wait=waiting.append)) for _ in range(waiters)]
        await asyncio.to_thread(eventually, lambda: len(waiting) == waiters)
        status = await job(live.path, timeout=60, on_wait=lambda _: live.edit(slots, maximum=1))
        for other in others:
            other.cancel()
        await asyncio.wait(others)
        return status

    assert asyncio.run(jobs()) == "running"
    assert [run["status"] for run in live.results(f"/runs?project={stuck}")] == ["cancelled"] * waiters
