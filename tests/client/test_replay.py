"""What an outage leaves in the spool is delivered once, in batches, and after the heartbeats."""

import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from runcap_client import Runcap, Unreachable, api_client, replay

from tests.processes import eventually

pytestmark = pytest.mark.usefixtures("seen_before")


@pytest.fixture(autouse=True)
def _no_flush_in_the_background(monkeypatch):
    monkeypatch.setattr(api_client.ApiClient, "_flush_in_background", lambda _: None)
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture
def spooled(live, gateway):
    """Leaves a whole run with this many reports in the spool."""

    def spooled(reports, **options):
        gateway.fault = "down"
        with Runcap().run(live.path, **options) as run:
            for _ in range(reports):
                run.report("opus", tokens=1)
        gateway.fault = None
        return run

    return spooled


def times_sent(gateway):
    """How many reports reached the server once, how many twice, and so on."""
    reports = [command for batch in gateway.batches() for command in batch if command["op"] == "usage"]
    reports += [body for path, body in gateway.passed if path.endswith("/usage")]
    return Counter(Counter(report["id"] for report in reports).values())


def test_many_threads_replay_it_once_and_their_heartbeats_go_first(live, gateway):
    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        runs = [Runcap().run(live.path) for _ in range(20)]
        for run in runs:
            run.heartbeat_seconds = 600
            stack.enter_context(run)
        gateway.fault = "down"
        list(pool.map(lambda run: [run.report("opus", tokens=1) for _ in range(25)], runs))
        gateway.fault, gateway.passed = None, []
        list(pool.map(lambda run: run.finish(), runs))
    heartbeats, *reports = gateway.batches()
    assert {command["op"] for command in heartbeats} == {"heartbeat"}
    assert gateway.passed[0][0] == "/batch"
    assert (times_sent(gateway), [len(batch) for batch in reports]) == ({1: 500}, [200, 200, 100])
    assert [(run["status"], run["tokens"]) for run in live.listed()[1:]] == [("completed", 25)] * 20


def test_heartbeats_go_on_while_it_is_replayed(live, gateway, spooled):
    run = Runcap().run(live.path)
    run.heartbeat_seconds = 0.02

    def slowly(_, body):
        if b'"usage"' in body:
            before = len(gateway.batches())
            eventually(lambda: len(gateway.batches()) > before + 2)

    with run:
        spooled(1)
        gateway.fault = slowly
        assert Runcap().flush() == 0
    assert times_sent(gateway) == {1: 1}


def test_processes_that_share_it_replay_it_once(live, gateway, spooled, spawn):
    run, all_are_there = spooled(300), threading.Barrier(3)
    gateway.faults = [lambda *_: all_are_there.wait(60) and None] * 3
    flushes = [spawn("runcapctl", "flush") for _ in range(3)]
    assert [flush.wait(60) for flush in flushes] == [0, 0, 0]
    assert (times_sent(gateway), live.get(f"/runs/{run.id}")["tokens"]) == ({1: 300}, 300)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_another_takes_over_from_a_process_that_dies_or_hangs_midway(
    live, gateway, spooled, spawn, monkeypatch, number
):
    monkeypatch.setattr(replay, "_STALLED_SECONDS", 0.1 if number == signal.SIGSTOP else 600)
    run = spooled(10)
    gateway.faults = [None, lambda *_: flush.send_signal(number)]
    flush = spawn("runcapctl", "flush")
    eventually(lambda: times_sent(gateway))
    assert Runcap().flush() == 0
    assert (times_sent(gateway), live.get(f"/runs/{run.id}")["tokens"]) == ({2: 10}, 10)


def test_an_outage_in_the_middle_of_it_loses_nothing(live, gateway, spooled):
    run = spooled(250)
    gateway.faults, gateway.fault = [None, None], "answer lost"
    with pytest.raises(Unreachable):
        Runcap().flush()
    gateway.fault = None
    assert Runcap().flush() == 0
    assert (live.get(f"/runs/{run.id}")["status"], live.get(f"/runs/{run.id}")["tokens"]) == ("completed", 250)


def test_a_request_that_fails_its_batch_holds_back_only_its_own_run(live, gateway, spooled):
    stuck, other = spooled(3, payload="poison"), spooled(3)
    gateway.fault = lambda _, body: "error" if b"poison" in body else None
    client = Runcap()
    assert client.flush() == 5
    assert live.get(f"/runs/{other.id}")["tokens"] == 3
    gateway.passed = []
    with client.run(live.path):
        assert [path for path, _ in gateway.passed] == ["/runs"]
    gateway.fault = None
    assert (client.flush(), live.get(f"/runs/{stuck.id}")["tokens"]) == (0, 3)


def test_large_requests_and_odd_ids_arrive_in_batches_that_a_proxy_takes(live, gateway, spooled):
    ids = [spooled(1, id=id, payload="x" * 200_000).id for id in (".", "..", "a:b", *(live.project + n for n in "123"))]
    assert Runcap().flush() == 0
    assert [(run["id"], run["tokens"]) for run in live.listed()[1:]] == [(id, 1) for id in ids]
    assert max(len(json.dumps(batch)) for batch in gateway.batches()) < 2**20


@pytest.mark.parametrize(("mebibytes", "proxy"), [(2, None), (9, None), (2, "too large")])
def test_a_run_whose_payload_is_too_large_still_counts(live, gateway, spooled, caplog, mebibytes, proxy):
    run = spooled(3, payload="x" * mebibytes * 2**20)
    gateway.fault = lambda _, body: proxy if len(body) > 2**20 else None
    Runcap().flush()
    recorded = Runcap().request("GET", f"/runs/{run.id}")
    assert (recorded["status"], recorded["tokens"], recorded["payload"]) == ("completed", 3, None)
    assert "without its payload" in caplog.text
