"""A real Celery worker, on the broker that this run of the tests is for."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import httpx
import pytest

from config.celery import app as celery
from config.scheduler import Scheduler
from tests.api import Api
from tests.harness import free_port
from tests.processes import eventually, new_installation


def time_of(text):
    return datetime.fromisoformat(text)


def test_a_held_run_is_released_within_two_seconds_of_a_raise(apis):
    limit = apis[0].limit(0, "parallel", "core")
    run = apis[0].start()
    apis[0].edit(limit, maximum=1)
    # Reading releases nothing, so only the worker can have done this.
    released = apis[1].get(f"/runs/{run['id']}?wait=20")
    raised_at = time_of(apis[0].results("/audit")[0]["at"])
    assert released["status"] == "running"
    assert time_of(released["started_at"]) - raised_at < timedelta(seconds=2)


def test_a_dead_runners_slot_passes_on_within_ten_seconds_of_its_lease(apis):
    apis[0].limit(1, "parallel", "core")
    dead, waiting = apis[0].start(lease_seconds=5), apis[0].start()
    released = apis[1].get(f"/runs/{waiting['id']}?wait=30")
    assert apis[0].run(dead)["reason"] == "lease_expired"
    assert timedelta(0) <= time_of(released["started_at"]) - time_of(dead["lease_expires_at"]) < timedelta(seconds=10)


def test_waiting_callers_leave_threads_for_decisions(apis):
    api = apis[0]
    limit, run = api.limit(0, "parallel", "core"), api.start()
    with ThreadPoolExecutor(100) as pool:
        waits = [pool.submit(api.request, "GET", f"/runs/{run['id']}?wait=30") for _ in range(100)]
        assert api.start()["directive"] == "wait"
        api.edit(limit, maximum=1)
        assert [wait.result().json()["status"] for wait in waits] == ["running"] * 100


def test_requests_succeed_with_the_broker_down():
    with new_installation(broker_url=f"redis://127.0.0.1:{free_port()}/0") as installation:
        server = installation.serve("--workers", "1")
        api = Api(installation.new_workspace(), server)
        api.workflow()
        limit, held = api.limit(0, "parallel", "core"), api.start()
        for maximum in range(1, 9):
            api.edit(limit, maximum=maximum)
        assert api.statuses([api.start(), held]) == ["running", "running"]
        assert httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 200
        assert server.stop() == 0


def test_leases_run_out_and_waiting_runs_start_with_the_broker_down():
    with new_installation(broker_url=f"redis://127.0.0.1:{free_port()}/0") as installation:
        api = Api(installation.new_workspace(), installation.serve("--workers", "1"))
        api.workflow()
        limit = api.limit(0, "parallel", "core")
        dead, waiting = api.start(lease_seconds=5), api.start()
        api.edit(limit, maximum=1)
        eventually(lambda: api.statuses([dead, waiting]) == ["failed", "running"])
        assert api.run(dead)["reason"] == "lease_expired"


@pytest.mark.slow
@pytest.mark.sqlite
def test_the_worker_takes_the_slower_jobs_past_files_that_a_crash_cut_short():
    with new_installation(broker_url="") as installation:
        key, folder = installation.new_workspace(), installation.data_dir / "broker"
        (folder / "control").mkdir(exist_ok=True)
        (folder / "control" / "runcap.exchange").touch()
        (cut_short := folder / "1_a.runcap.msg").touch()
        server = installation.serve("--workers", "1")
        api = Api(key, server)
        api.workflow()
        api.report(api.start(), 5)
        is_summed = "print(DailyUsage.objects.exists())"
        eventually(lambda: installation.manage("shell", "-v0", "-c", is_summed).stdout == "True\n")
        assert not cut_short.exists()
        assert "ERROR" not in server.log


@pytest.mark.parametrize("seconds_into_the_release", [0.0, 0.15])
@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_release_loses_and_repeats_nothing(installation, seconds_into_the_release):
    server = installation.serve("--workers", "1")
    key = installation.new_workspace()
    api = Api(key, server)
    api.workflow()
    slots, executions = api.limit(0, "parallel", "core"), api.limit(10**6, "executions", "core")
    for _ in range(5):
        api.batch(*[{"op": "start", "workflow": "core/review"}] * 1000)

    api.edit(slots, maximum=4000)
    time.sleep(seconds_into_the_release)
    os.killpg(server.process.pid, signal.SIGKILL)

    api = Api(key, installation.serve("--workers", "1"))
    eventually(lambda: api.used(slots) == 4000)
    waiting = api.get("/runs?status=on_hold&page_size=1000")
    assert (api.used(executions), len(waiting["results"]), waiting["next"]) == (4000, 1000, None)
    assert waiting["results"] == api.results("/runs?page_size=1000")
    assert installation.run("usage", "verify").returncode == 0


@pytest.mark.sqlite
def test_every_job_is_first_due_within_a_minute_of_a_start():
    celery.loader.import_default_modules()
    waits = {name: entry.is_due().next for name, entry in Scheduler(celery).schedule.items()}
    assert 50 < waits["apps.retention.tasks.tidy"] <= max(waits.values()) <= 60


@pytest.mark.sqlite
def test_jobs_are_still_sent_after_the_clock_goes_back(clock, monkeypatch):
    sent = []
    monkeypatch.setattr("config.scheduler.send", lambda task, **_: sent.append(task))
    scheduler = Scheduler(celery)
    clock.shift(-3600)

    def has_sent():
        scheduler.tick()
        return "apps.events.tasks.deliver_webhooks" in sent

    eventually(has_sent)
