"""A clock that is set wrong, and put right. Time starts on 17 March."""

from datetime import datetime, timedelta

import pytest
from django.contrib.sessions.models import Session

from apps.core.clock import now
from apps.events.models import Webhook
from apps.retention.tasks import prune, tidy
from apps.runs import redating, rules
from apps.runs.models import LedgerEntry, PendingClockStep, Run
from apps.runs.sweeping import sweep
from apps.usage.models import DailyUsage
from apps.usage.services import roll_up
from tests.events.steps import deliver, log
from tests.people import member, signed_in
from tests.policies import calls

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
INTO_ANOTHER_MONTH = [21 * DAY, -21 * DAY, 400 * DAY]


@pytest.fixture
def step(api, clock):
    """Sets the clock while the schedule runs."""

    def shift_and_sweep(by):
        clock.shift(by)
        sweep()

    sweep()
    return shift_and_sweep


def seconds_left(run, field="lease_expires_at"):
    return (datetime.fromisoformat(run[field]) - now()).total_seconds()


def tokens_by_day():
    roll_up()
    return dict(DailyUsage.objects.filter(grain=0).values_list("day__day", "tokens"))


@pytest.mark.parametrize("error", INTO_ANOTHER_MONTH, ids=str)
def test_a_full_limit_is_full_again_with_what_was_used_meanwhile(api, step, error, monkeypatch):
    monkeypatch.setattr(redating, "ENTRIES_PER_TRANSACTION", 2)
    limit = api.limit(100, period="month")
    api.report(api.start(), 100)
    step(error)
    meanwhile = api.start()
    for _ in range(3):
        api.report(meanwhile, 10)
        step(2)
    tidy()
    roll_up()
    step(-error)
    assert (api.used(limit), api.start()["status"], api.run(meanwhile)["status"]) == (130, "skipped", "stopping")
    assert (tokens_by_day(), PendingClockStep.objects.count()) == ({17: 130}, 0)
    step(21 * DAY)
    assert api.used(limit) == 0


def test_a_clock_that_is_corrected_in_stages(api, step):
    limit, run = api.limit(100), api.start(lease_seconds=600)
    for days in (7, 7, -3, -11):
        api.report(run, 10)
        step(days * DAY)
    assert (api.used(limit), tokens_by_day()) == (40, {17: 40})
    assert 590 < seconds_left(api.run(run)) <= 600


def test_a_wrong_clock_that_no_schedule_saw(api, clock, step):
    limit, earlier = api.limit(100, period="month"), api.start(lease_seconds=30)
    clock.shift(21 * DAY)
    api.heartbeat(earlier)
    api.report(api.start(), 40)
    step(-21 * DAY)
    assert (api.used(limit), seconds_left(api.run(earlier))) == (40, 30)


def test_a_clock_that_is_behind_moves_nothing_that_was_dated_rightly(api, step, time_passes):
    run = api.start(lease_seconds=86_400)
    for _ in range(3):
        api.report(run, 10)
        time_passes(20 * HOUR)
    dated = list(LedgerEntry.objects.order_by("pk").values_list("counted_at"))
    for by in (-60 * HOUR, 1, 60 * HOUR):
        step(by)
        assert list(LedgerEntry.objects.order_by("pk").values_list("counted_at")) == dated


def test_deadlines_keep_their_length_when_the_clock_goes_back(api, step, time_passes):
    dead, stopping, reserving = api.start(lease_seconds=30), api.start(), api.start(lease_seconds=1800)
    api.post(f"/runs/{stopping['id']}/stop")
    api.call(reserving, "c", 5)
    time_passes(10)
    step(-HOUR)
    assert (seconds_left(api.run(dead)), seconds_left(api.run(stopping), "stop_deadline")) == (20, 290)
    time_passes(890)
    assert (api.statuses([dead, stopping]), api.run(reserving)["tokens"]) == (["failed", "failed"], 5)


def test_many_leases_are_extended_a_few_at_a_time_and_once_each(api, step, monkeypatch):
    monkeypatch.setattr(rules, "MOST_RUNS_AT_ONCE", 2)
    api.limit(3, "parallel", "core")
    runs = [api.start(lease_seconds=30, attended=True) for _ in range(6)]
    api.finish(runs[0])
    step(2)
    step(601)
    leased = Run.objects.exclude(due_at=None).order_by("pk")
    assert [(run.due_at - now()).total_seconds() for run in leased] == [27, 27, 27, 57, 57]


def test_schedules_whose_clocks_differ_a_little_do_not_keep_a_dead_runs_lease_alive(api, step):
    step(10)
    run = api.start(lease_seconds=30)
    for _ in range(29):
        step(-10)
        step(11)
    assert seconds_left(api.run(run)) == 1


def test_a_retry_is_not_left_in_the_future(api, clock, step, receiver):
    webhook = api.create("/webhooks", url=receiver.url)
    receiver.status = 500
    step(7 * DAY)
    api.create(f"/webhooks/{webhook['id']}/test")
    deliver()
    step(-7 * DAY)
    for seconds, attempts in ((0, 1), (1, 2)):
        clock.shift(seconds)
        deliver()
        assert len(log(api, webhook)[0]["log"]) == attempts


def test_a_receivers_pause_keeps_its_length(api, step, receiver):
    api.create("/webhooks", url=receiver.url)
    Webhook.objects.get().pause(now() + timedelta(seconds=60))
    step(-HOUR)
    assert Webhook.objects.get().paused_until == now() + timedelta(seconds=60)


def test_an_alert_about_a_month_that_had_not_begun_does_not_silence_that_months_own(api, step):
    api.limit(100, period="month")
    for by in (21 * DAY, 0, -21 * DAY, 21 * DAY, 0):
        step(by)
        if not by:
            api.report(api.start(), 100)
    assert sum(each["percent"] == 100 for each in api.results("/alerts")) == 2


def test_nothing_is_destroyed_by_a_moment_of_a_wrong_clock(api, agent, workspace, settings, clock, step):
    settings.RETENTION_DAYS = 30
    limit, run = api.limit(100), api.start(payload={"kept": True})
    api.create(f"/limits/{limit['id']}/increases", amount=50, until="2027-03-20T00:00:00Z")
    api.finish(run)
    calls.report(agent, calls.refund(agent, 100))
    waiting = calls.refund(agent, 60_000)
    signed_in(member(workspace, "Admins"))

    def state():
        return (
            api.run(run)["payload"],
            api.standing(limit)["effective_maximum"],
            agent.get(calls.path(waiting))["state"],
            calls.standing(api),
            Session.objects.count(),
        )

    before = state()
    clock.shift(365 * DAY)
    for job in (prune, tidy, sweep, prune, tidy, sweep):  # the worker may see it before the schedule does
        job()
    step(-365 * DAY)
    assert state() == before == ({"kept": True}, 150, "awaiting_approval", (100, 60_000), 1)


def test_a_step_ahead_that_stands_is_believed(api, settings, step):
    settings.RETENTION_DAYS = 30
    run = api.start(payload={"kept": True})
    api.finish(run)
    for by, payload in ((365 * DAY, {"kept": True}), (DAY, None)):
        step(by)
        prune()
        assert api.run(run)["payload"] == payload
