"""Runs that wait with a process of their own, which may be killed."""

import pytest

from apps.runs import tasks


@pytest.fixture
def holder(api):
    api.limit(1, "parallel", "core")
    return api.start()


def wait(api, **fields):
    return api.start(attended=True, lease_seconds=30, **fields)


def test_dead_waiters_take_no_slot_and_count_no_execution(api, holder, time_passes):
    executions = api.limit(100, "executions", "core")
    dead, alive, unattended = [wait(api) for _ in range(3)], wait(api), api.start(lease_seconds=30)
    time_passes(59)
    assert api.heartbeat(alive)["queue_position"] == 4
    time_passes(1)
    api.finish(holder)
    assert api.statuses([*dead, alive, unattended]) == ["cancelled"] * 3 + ["running", "on_hold"]
    assert (api.run(dead[0])["reason"], api.used(executions)) == ("lease_expired", 1)


def test_a_waiter_that_was_cut_off_gets_its_place_back(api, holder, time_passes):
    first, _ = wait(api), api.start()
    time_passes(60)
    assert api.heartbeat(first)["queue_position"] == 1
    time_passes(60)
    assert api.run(first)["status"] == "cancelled"


def test_it_goes_at_once_if_there_is_room_by_then(api, holder, time_passes):
    run = wait(api, id="r")
    time_passes(60)
    api.finish(holder)
    assert api.post("/runs", workflow="core/review", id=run["id"], lease_seconds=30)["directive"] == "go"


@pytest.mark.parametrize(
    "end",
    [
        lambda api, run: api.finish(run),
        lambda api, run: api.post(f"/runs/{run['id']}/stop"),
        lambda api, run: api.delete("/projects/core/workflows/review"),
    ],
)
def test_one_that_was_ended_meanwhile_does_not_come_back(api, holder, time_passes, end):
    run = wait(api)
    time_passes(60)
    end(api, run)
    assert api.heartbeat(run)["status"] == "cancelled"


def test_runcaps_own_downtime_costs_no_place(api, holder, clock):
    run = wait(api)
    tasks.sweep()
    clock.shift(600)
    tasks.sweep()
    assert api.run(run)["status"] == "on_hold"
