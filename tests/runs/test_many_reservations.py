"""A run's open reservations are bounded, and so are those that one transaction ends or moves."""

from datetime import timedelta

import pytest

from apps.core.clock import now
from apps.runs import rules
from apps.runs.models import Call, PendingClockStep
from apps.runs.redating import follow_the_clock


@pytest.fixture(autouse=True)
def _few(monkeypatch):
    monkeypatch.setattr(rules, "MOST_OPEN_RESERVATIONS", 2)


def with_two_reservations(api):
    run = api.start(lease_seconds=30)
    assert [api.call(run, id, 5)["directive"] for id in "ab"] == ["go", "go"]
    return run


def test_a_further_call_waits_until_one_is_reported(api):
    run = with_two_reservations(api)
    answer = api.call(run, "c", 5)
    assert (answer["directive"], "2 open reservations" in answer["message"]) == ("wait", True)
    assert [api.call(run, "a", 5)["directive"], api.call(run, "reserves-nothing")["directive"]] == ["go", "go"]
    api.report(run, 1, "a")
    assert api.call(run, "c", 5)["directive"] == "go"


def test_a_call_that_can_never_fit_still_stops_the_run(api):
    api.limit(100)
    assert api.call(with_two_reservations(api), "c", 101)["directive"] == "stop"


def test_runs_with_many_expire_in_transactions_of_their_own(api, time_passes):
    runs = [with_two_reservations(api) for _ in range(2)]
    time_passes(30)
    assert sorted(api.statuses(runs)) == ["failed", "running"]
    time_passes(1)
    assert api.statuses(runs) == ["failed", "failed"]


def test_they_follow_a_step_of_the_clock_in_transactions_of_their_own(api, workspace, clock):
    for _ in range(2):
        with_two_reservations(api)
    before = now()
    clock.shift(timedelta(hours=-1))
    PendingClockStep.objects.create(workspace=workspace, before=before, after=now())
    for moved in (2, 4):
        follow_the_clock(workspace.pk)
        assert Call.objects.filter(due_at=now() + rules.RESERVATION_LIFE).count() == moved
    assert not PendingClockStep.objects.exists()
