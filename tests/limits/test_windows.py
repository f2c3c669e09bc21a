from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.limits.windows import Calendar
from apps.workspaces.models.tenants import timezone_names


def at(text):
    return datetime.fromisoformat(text)


@pytest.mark.parametrize(
    ("zone", "moment", "start", "hours"),
    [
        ("America/New_York", "2026-03-08T12:00Z", "2026-03-08T05:00Z", 23),
        ("America/New_York", "2026-11-01T12:00Z", "2026-11-01T04:00Z", 25),
        ("America/Santiago", "2026-09-06T12:00Z", "2026-09-06T04:00Z", 23),  # it has no midnight
        ("America/Havana", "2026-11-01T12:00Z", "2026-11-01T04:00Z", 25),  # it has two
        ("America/St_Johns", "2010-11-07T03:00Z", "2010-11-07T02:30Z", 25),  # 00:01 went back to 23:01
    ],
)
def test_a_day_runs_from_one_local_midnight_to_the_next(zone, moment, start, hours):
    window = Calendar(zone, "sunday").window("day", at(moment))
    assert (window.start, window.end) == (at(start), at(start) + timedelta(hours=hours))


@given(
    zone=st.sampled_from(list(timezone_names().values())),
    week_start=st.sampled_from(["sunday", "monday"]),
    period=st.sampled_from(["day", "week", "month"]),
    moment=st.datetimes(datetime(2020, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
)
def test_windows_tile_time(zone, week_start, period, moment):
    window = Calendar(zone, week_start).window(period, moment)
    following = Calendar(zone, week_start).window(period, window.end)
    assert window.start <= moment < window.end == following.start
    assert window.label != following.label


def test_midnight_resets_a_limit_with_no_job(api, clock):
    api.limit(1, "executions", "core")
    assert [api.start()["status"] for _ in range(2)] == ["running", "skipped"]
    clock.move_to(at("2027-03-18T00:00Z"))
    assert api.start()["status"] == "running"


def test_a_month_ends_in_the_workspaces_timezone(api, clock):
    clock.move_to(at("2026-07-15T00:00Z"))
    api.patch("/workspace", timezone="Asia/Tokyo")
    limit = api.limit(100, period="month")
    api.report(api.start(), 100)
    clock.move_to(at("2026-07-31T14:59:59Z"))
    skipped = api.start()
    assert skipped["status"] == "skipped"
    assert "(resets 2026-08-01)" in skipped["message"]
    assert api.standing(limit)["resets_at"] == skipped["limits"][0]["resets_at"] == "2026-07-31T15:00:00Z"
    clock.move_to(at("2026-07-31T15:00:00Z"))
    assert api.start()["status"] == "running"


def test_usage_at_exactly_midnight_counts_in_the_new_day(api, clock):
    limit, run = api.limit(1000), api.start()
    clock.move_to(at("2027-03-17T23:59:59.999999Z"))
    api.report(run, 1)
    assert api.used(limit) == 1
    clock.move_to(at("2027-03-18T00:00Z"))
    api.report(run, 20)
    assert api.used(limit) == 20


def test_a_limit_counts_from_its_creation(api):
    run = api.start()
    api.report(run, 800)
    limit = api.limit(1000)
    api.report(run, 200)
    assert api.used(limit) == 200


def test_each_period_is_counted_on_its_own(api, clock):
    limits = [api.limit(1000, period=period) for period in ("day", "week", "month")]
    run = api.start()
    for moment in ("2027-03-17T12:00Z", "2027-03-21T00:00Z", "2027-03-22T00:00Z"):  # Wednesday, Sunday, Monday
        clock.move_to(at(moment))
        api.report(run, 10)
    assert [api.used(limit) for limit in limits] == [10, 20, 30]


def test_changing_the_week_start_recounts_the_current_week(api, clock):
    limit, run = api.limit(1000, period="week"), api.start()
    api.report(run, 1)
    clock.move_to(at("2027-03-21T12:00Z"))
    api.report(run, 20)
    assert api.used(limit) == 20
    api.patch("/workspace", week_start="monday")
    assert (api.used(limit), api.standing(limit)["resets_at"]) == (21, "2027-03-22T00:00:00Z")


def test_changing_the_timezone_recounts_and_loses_nothing(api, clock):
    run = api.start()
    api.report(run, 5000)
    limit = api.limit(100)
    clock.move_to(at("2027-03-17T23:00Z"))
    api.report(run, 70)
    clock.move_to(at("2027-03-18T01:00Z"))
    assert api.report(run, 30)["directive"] == "go"

    api.patch("/workspace", timezone="America/New_York")
    assert (api.used(limit), api.run(run)["status"]) == (100, "stopping")
    api.patch("/workspace", timezone="UTC")
    assert api.used(limit) == 30
