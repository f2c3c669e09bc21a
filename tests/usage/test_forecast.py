from datetime import date, timedelta

import pytest

from apps.limits.meter import Reading
from apps.usage.forecast import forecasts
from apps.usage.projection import outlook
from apps.usage.services import roll_up
from benchmarks.forecast import HELD_OUT, SHAPES, errors
from tests.usage.steps import live


def forecast_of(workspace, limit):
    reading = Reading(workspace.pk)
    return forecasts(reading, reading.standings(list(reading.configuration.caps.values()))).get(limit["id"])


@pytest.mark.parametrize("rolled", [False, True])
def test_weekends_are_left_out_of_the_day_it_fills(api, workspace, clock, rolled):
    api.create("/models", slug="opus")
    places = [{}, {"subject": "core"}, {"subject": "core/review"}, {"subject": "opus", "scope": "model"}]
    limits = [api.limit(1600, period="month", **place) for place in places]
    executions = api.limit(100, "executions", "core", "month")
    live(api, clock, date(2027, 4, 5), [100, 100, 100, 100, 100, 0, 0] * 2 + [100] * 5)  # to Friday the 23rd
    if rolled:
        roll_up()
    for limit in limits:
        assert forecast_of(workspace, limit)[1:] == (2000, date(2027, 4, 26))
    assert forecast_of(workspace, executions)[1:] == (20, None)


def test_a_nightly_job_is_not_expected_twice(api, workspace, clock):
    limit = api.limit(120)
    live(api, clock, date(2027, 4, 1), [100] * 10)
    assert forecast_of(workspace, limit)[1:] == (100, None)


def test_under_a_week_is_too_little_history(api, workspace, clock):
    limit, per_run = api.limit(10**6, period="month"), api.limit(10**6, period="run")
    live(api, clock, date(2027, 4, 1), [100] * 7)
    assert forecast_of(workspace, limit)[1:] == (None, None)
    assert forecast_of(workspace, per_run) is None
    clock.shift(timedelta(days=1))
    assert forecast_of(workspace, limit).expected == 2996  # 23 hours of today, and 22 more days


@pytest.mark.parametrize("past", [[5] + [0] * 60, [0, 0, 0, 0, 0, 0, 9] * 8, list(range(2800, 0, -100)), [2**62] * 20])
def test_odd_histories_never_forecast_less_than_nothing(past):
    assert all(0 <= outlook(past).on(day) <= max(past) * 1.001 for day in range(31))


@pytest.mark.parametrize(("shape", "most"), [("steady", 1.1), ("weekday-only", 0.6), ("growing", 0.7), ("bursty", 1.1)])
def test_its_error_beside_a_straight_line(shape, most):
    ours, line = errors(SHAPES[shape], range(HELD_OUT, HELD_OUT + 100))
    assert ours / line < most


def test_the_api_gives_a_cost_forecast_in_dollars(api, workspace, clock):
    limit, per_run = api.limit("2.50", "cost", period="month"), api.limit(10**6, period="run")
    live(api, clock, date(2027, 4, 1), [1000] * 10)  # ten cents each, at the fallback rate
    assert api.get(f"/limits/{limit['id']}/forecast") == {"expected": "3.00", "fills_on": "2027-04-25"}
    assert api.get(f"/limits/{per_run['id']}/forecast") == {"expected": None, "fills_on": None}
