import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from inspect import signature

import pytest
from openai.types import CompletionUsage
from runcap_client import (
    ApiError,
    AsyncCall,
    AsyncDecision,
    AsyncRun,
    AsyncRuncap,
    Call,
    Conflict,
    Decision,
    Run,
    Runcap,
    SetupError,
    Skipped,
    Stopped,
    WaitTimeout,
)

from tests.api import Api
from tests.processes import eventually


@pytest.fixture(scope="module", autouse=True)
def lapsing_run(cluster, shared_key, new_project):
    """It starts before this file's first test, so that its lease has run out by the last."""
    return Api(shared_key, cluster.servers[0]).start(f"{new_project()}/review", lease_seconds=5)


def statuses(live):
    return [run["status"] for run in live.listed()]


def test_a_run_keeps_its_payload_reports_and_completes(live, runcap):
    with runcap.run(live.path, payload={"ticket": 7}) as run:
        run.report("opus", tokens=5, step="plan")
        with run.call("gpt-5", 100) as call:
            call.report(format="openai", usage=CompletionUsage(prompt_tokens=7, completion_tokens=3, total_tokens=10))
    seen = live.get(f"/runs/{run.id}")
    assert (seen["status"], seen["tokens"], seen["payload"]) == ("completed", 15, {"ticket": 7})
    assert (run.state.status, run.stopped) == ("completed", None)


@pytest.mark.parametrize(
    ("error", "status"),
    [(ValueError("secret"), "failed"), (KeyboardInterrupt(), "failed"), (SystemExit(0), "completed")],
)
def test_an_exception_passes_through_and_its_text_stays_here(live, runcap, error, status):
    with pytest.raises(type(error)), runcap.run(live.path) as run:
        raise error
    assert run.state.status == status
    assert "secret" not in run.state.message


def test_a_full_limit_raises_skipped_with_the_message(live, runcap):
    live.limit(0, "executions", live.path)
    with pytest.raises(Skipped, match="0 of 0 executions") as skipped, runcap.run(live.path):
        pytest.fail("It ran.")
    assert skipped.value.state.limits[0]["maximum"] == 0


def test_a_redelivered_trigger_neither_runs_nor_ends_the_first(live, runcap):
    with runcap.run(live.path, id=live.project):
        with pytest.raises(Conflict), runcap.run(live.path, id=live.project):
            pytest.fail("It ran twice.")
        assert statuses(live) == ["running"]


def test_threads_wait_in_a_queue_longer_than_the_part_that_long_polls(live, runcap):
    live.limit(2, "parallel", live.project)
    inside = threading.BoundedSemaphore(2)

    def job(_):
        with runcap.run(live.path) as run:
            assert inside.acquire(blocking=False)
            run.report("opus", tokens=1)
            inside.release()

    with ThreadPoolExecutor(24) as pool:
        list(pool.map(job, range(24)))
    assert statuses(live) == ["completed"] * 24


def test_giving_up_or_being_cancelled_leaves_nothing_in_the_queue(live, runcap):
    live.limit(0, "parallel", live.project)
    with pytest.raises(WaitTimeout), runcap.run(live.path, timeout=0.2):
        pytest.fail("It ran.")

    async def cancelled():
        async with asyncio.timeout(0.5), AsyncRuncap().run(live.path):
            pytest.fail("It ran.")

    with pytest.raises(TimeoutError):
        asyncio.run(cancelled())
    with (
        pytest.raises(Skipped, match="admin"),
        runcap.run(live.path, on_wait=lambda state: live.post(f"/runs/{state.id}/stop")),
    ):
        pytest.fail("It ran.")
    assert statuses(live) == ["cancelled"] * 3


def test_a_call_waits_for_another_reservation(live, runcap):
    live.limit(100, subject=live.path)
    with runcap.run(live.path) as run, ThreadPoolExecutor() as pool:
        first = run.call("opus", 80)
        second = pool.submit(run.call, "opus", 80)
        eventually(lambda: run.state.directive == "wait")
        first.report(tokens=10)
        second.result(30).report(tokens=20)
    assert run.state.tokens == 30


def test_heartbeats_renew_the_lease_and_bring_a_stop(live, runcap):
    run = runcap.run(live.path, lease_seconds=5)
    assert run.heartbeat_seconds == 5 / 3
    run.heartbeat_seconds = 0.05
    with pytest.raises(Stopped, match="Enough"), run:  # noqa: PT012
        first = live.listed()[0]["lease_expires_at"]
        eventually(lambda: live.listed()[0]["lease_expires_at"] != first)
        live.post(f"/runs/{run.id}/stop", message="Enough")
        eventually(run.check)
    assert (run.state.status, run.state.reason) == ("failed", "stopped_by_user")


def test_a_worker_takes_over_a_run_that_a_dispatcher_triggered(live, runcap):
    with runcap.attach(live.start(live.path)["id"]) as run:
        run.report("opus", tokens=5)
    assert statuses(live) == ["completed"]


def test_any_other_request_gets_its_answer(live, runcap):
    assert runcap.request("GET", "/workspace") == live.get("/workspace")


def test_lists_follow_their_pages(live, runcap):
    live.batch(*[{"op": "start", "workflow": live.path}] * 120)
    assert len({run["id"] for run in runcap.runs(project=live.project)}) == 120


def test_mistakes_in_set_up_raise_even_when_outages_are_allowed(live, monkeypatch):
    monkeypatch.setenv("RUNCAP_ON_OUTAGE", "allow")
    url = live._http.base_url.copy_with(path="/")
    for client, workflow, error in (
        (Runcap(key="wrong"), live.path, ApiError),
        (Runcap(), "no/such", ApiError),
        (Runcap(f"{url}elsewhere"), live.path, SetupError),
        (Runcap(str(url).replace("http", "https")), live.path, SetupError),
    ):
        with pytest.raises(error), client.run(workflow):
            pytest.fail("It ran.")


@pytest.mark.parametrize(
    "given", [{"url": "localhost:8000"}, {"url": "http://"}, {"key": "a\nb"}, {"key": " "}, {"on_outage": "yes"}]
)
def test_a_bad_setting_is_named(given):
    with pytest.raises(SetupError, match=f"RUNCAP_{next(iter(given)).upper()}"):
        Runcap(**{"url": "http://127.0.0.1:1", "key": "k"} | given)


def test_importing_it_loads_nothing_heavy():
    code = "import sys, runcap_client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"django", "asyncio", "urllib3", "psutil", "openai", "anthropic"}.isdisjoint(loaded)


def test_a_refused_estimate_holds_up_neither_the_next_call_nor_the_finish(live, runcap):
    with runcap.run(live.path) as run:
        for _ in range(2):
            with run.call("gpt-5", 100) as call:
                # As when Ctrl-C comes after a report was sent and before its answer.
                live.post(f"/runs/{run.id}/usage", id=call.id, model="gpt-5", tokens=7)
                call.fallback_report = lambda: {"format": "anthropic", "usage": {"input_tokens": "many"}}
    assert [(run["status"], run["tokens"]) for run in live.listed()] == [("completed", 14)]


def test_a_call_with_neither_an_estimate_nor_a_report_is_marked_as_short(live, runcap):
    with runcap.run(live.path) as run, run.call("gpt-5"):
        pass
    assert [entry["cost_estimated"] for entry in live.results(f"/runs/{run.id}/usage")] == ["incomplete"]


def test_a_request_that_waits_is_given_the_time(live, runcap, monkeypatch):
    monkeypatch.setattr("runcap_client.transport._READ_SECONDS", 0.2)
    monkeypatch.setattr("runcap_client.api_client._RETRY_SECONDS", 0)
    live.limit(0, "parallel", live.project)
    waiting = live.create("/runs", workflow=live.path)
    assert runcap.request("GET", f"/runs/{waiting['id']}?wait=0.4")["status"] == "on_hold"


def test_the_asyncio_classes_have_their_namesakes_arguments():
    for ours, theirs in ((AsyncRuncap, Runcap), (AsyncRun, Run), (AsyncCall, Call), (AsyncDecision, Decision)):
        for name, method in vars(ours).items():
            if callable(method) and not name.startswith("_"):
                assert signature(method).parameters.keys() >= signature(getattr(theirs, name)).parameters.keys(), name


def test_a_lapsed_lease_stops_nothing(live, runcap, lapsing_run):
    run = runcap.attach(lapsing_run["id"])
    eventually(lambda: live.run(lapsing_run)["status"] == "failed")
    run.report("opus", tokens=5)
    run.call("opus").release()
    assert (run.stopped, live.run(lapsing_run)["status"]) == (None, "running")
