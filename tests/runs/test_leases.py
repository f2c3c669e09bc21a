import pytest

from apps.runs import tasks


@pytest.fixture
def slot(api):
    return api.limit(1, "parallel", "core")


def test_a_dead_runners_slot_passes_on(api, slot, time_passes):
    dead, waiting = api.start(lease_seconds=30), api.start()
    time_passes(29)
    assert api.statuses([dead, waiting]) == ["running", "on_hold"]
    time_passes(1)
    assert (api.run(dead)["reason"], api.run(waiting)["lease_expires_at"]) == ("lease_expired", "2027-03-17T13:00:30Z")


@pytest.mark.parametrize(
    "sign_of_life",
    [lambda api, run: api.heartbeat(run), lambda api, run: api.call(run), lambda api, run: api.report(run, 1)],
)
def test_every_sign_of_life_renews_the_lease(api, time_passes, sign_of_life):
    run = api.start(lease_seconds=30)
    time_passes(20)
    sign_of_life(api, run)
    time_passes(29)
    assert api.run(run)["status"] == "running"


@pytest.mark.parametrize("sign_of_life", ["heartbeat", "call"])
def test_a_runner_that_was_cut_off_runs_again_even_over_the_limit(api, slot, time_passes, sign_of_life):
    executions = api.limit(9, "executions", "core")
    healthy, second, third = api.start(lease_seconds=30), api.start(), api.start()
    time_passes(31)
    revived = getattr(api, sign_of_life)(healthy)
    assert (revived["directive"], revived["reason"], revived["finished_at"]) == ("go", None, None)
    assert (api.used(slot), api.used(executions)) == (2, 2)
    api.finish(second)
    assert api.run(third)["status"] == "on_hold"


def test_a_revived_run_is_stopped_if_its_budget_went_meanwhile(api, time_passes):
    api.limit(10)
    cut_off = api.start(lease_seconds=30)
    time_passes(31)
    api.report(api.start(), 10)
    assert api.heartbeat(cut_off)["status"] == "stopping"


def test_a_late_report_counts_and_a_late_finish_frees_no_second_slot(api, slot, time_passes):
    late, second, third = api.start(lease_seconds=30), api.start(), api.start()
    time_passes(31)
    assert api.report(late, 5).items() >= {"tokens": 5, "status": "failed"}.items()
    assert api.finish(late).items() >= {"status": "completed", "reason": None, "message": ""}.items()
    assert (api.statuses([second, third]), api.used(slot)) == (["running", "on_hold"], 1)


def test_a_heartbeat_after_the_finish_changes_nothing(api, slot):
    run = api.start()
    assert api.finish(run) == api.heartbeat(run) | {"capped": False}
    assert api.used(slot) == 0


def test_a_lapsed_run_that_a_person_stopped_stays_stopped(api, time_passes):
    run = api.start(lease_seconds=30)
    time_passes(31)
    api.post(f"/runs/{run['id']}/stop")
    assert api.heartbeat(run).items() >= {"status": "failed", "reason": "stopped_by_user"}.items()


def test_a_stopping_run_fails_after_five_minutes_however_it_heartbeats(api, slot, time_passes):
    run, waiting = api.start(lease_seconds=30), api.start()
    api.post(f"/runs/{run['id']}/stop")
    time_passes(299)
    assert api.heartbeat(run)["status"] == "stopping"
    time_passes(1)
    assert (api.heartbeat(run)["status"], api.run(waiting)["status"]) == ("failed", "running")


def test_an_expired_run_counts_its_open_reservation_and_so_may_stop_others(api, time_passes):
    api.limit(100)
    dead, other = api.start(lease_seconds=30), api.start()
    api.call(dead, "c", 100)
    time_passes(30)
    assert (api.run(dead)["tokens"], api.run(other)["status"]) == (100, "stopping")


def test_leases_are_extended_by_the_time_that_runcap_was_down(api, clock, time_passes):
    run = api.start(lease_seconds=30)
    time_passes(10)
    clock.shift(3600)
    tasks.sweep()
    assert api.run(run).items() >= {"status": "running", "lease_expires_at": "2027-03-17T13:00:29Z"}.items()
    time_passes(19)
    assert api.run(run)["reason"] == "lease_expired"
