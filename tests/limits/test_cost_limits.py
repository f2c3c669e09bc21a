from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.limits.signals import usage_rose
from apps.runs.services import rebuild_totals
from apps.runs.sweeping import sweep
from tests.threads import at_once

pytestmark = pytest.mark.usefixtures("price")  # 1,000 tokens are a cent


@pytest.mark.parametrize("subject", [None, "core", "core/review"])
def test_a_full_limit_stops_running_runs_and_skips_new_ones(api, subject):
    limit, first, second = api.limit("0.05", "cost", subject), api.start(), api.start()
    assert api.report(first, 4999)["directive"] == "go"
    stopped = api.report(first, 1)
    assert (stopped["limits"][0]["used"], stopped["limits"][0]["maximum"], stopped["cost"]) == ("0.05",) * 3
    assert api.statuses([first, second]) == ["stopping"] * 2
    assert "is at $0.05 of $0.05 today (resets 2027-03-18)" in api.start()["message"]
    assert api.standing(limit)["status"] == "at_limit"


def test_a_model_limit_stops_only_those_who_use_it(api):
    api.limit("0.01", "cost", "opus", scope="model")
    user, other = api.start(), api.start()
    assert api.report(user, 1000)["status"] == "stopping"
    assert api.report(other, 1000, model="gpt-5")["status"] == "running"
    assert api.call(other)["directive"] == "stop"


def test_a_per_run_limit_and_lowering_it(api):
    limit, dear, cheap = api.limit("0.02", "cost", period="run"), api.start(), api.start()
    assert api.report(dear, 2000)["status"] == "running"
    api.report(cheap, 2000, model="text-embedding-3-small")
    api.edit(limit, maximum="0.019")
    assert api.statuses([dear, cheap]) == ["stopping", "running"]


def test_reservations_make_it_exact(api):
    limit, first, second = api.limit("0.10", "cost"), api.start(), api.start()
    assert api.call(first, "a", 8000)["directive"] == "go"
    assert api.standing(limit)["reserved"] == "0.08"
    assert "with $0.08 more reserved" in api.call(second, "b", 3000)["message"]
    api.post(f"/runs/{first['id']}/usage", id="a", model="opus", input_tokens=7000, output_tokens=1000)
    assert (api.used(limit), api.standing(limit)["reserved"]) == ("0.024", "0.00")
    assert api.call(second, "b", 7601)["message"] == (
        "Stopped: the next call, estimated at 7,601 tokens ($0.07601), does not fit. "
        "Workspace Acme is at $0.024 of $0.10 today (resets 2027-03-18), which leaves room for $0.076."
    )
    assert api.call(first, "c", 7600)["directive"] == "go"


def test_a_reservation_allows_for_a_price_that_is_about_to_rise(api, clock):
    api.create("/prices", model="opus", starts_on="2027-03-18", input="2", output="30")
    clock.move_to(datetime(2027, 3, 17, 23, 55, tzinfo=UTC))
    run = api.start()
    api.call(run, "a", 1000)
    assert api.standing(api.limit("1", "cost"))["reserved"] == "0.03"


def test_an_estimate_is_corrected_and_a_void_takes_back_what_was_charged(api, price, clock):
    limit, run = api.limit("1", "cost"), api.start(id="r")
    api.call(run, "a", 5000)
    clock.shift(timedelta(minutes=15))
    sweep()
    assert api.used(limit) == "0.05"
    api.post("/runs/r/usage", id="a", model="opus", input_tokens=1000, output_tokens=0)
    assert api.used(limit) == "0.002"
    api.patch(f"/prices/{price['id']}", input="9")
    assert api.post("/runs/r/usage/a/void", reason="Twice")["cost"] == api.used(limit) == "0.00"
    assert [entry["cost"] for entry in api.results("/runs/r/usage")] == ["0.05", "-0.05", "0.002", "-0.002"]


def test_overlaps_and_the_audit_trail_speak_dollars(api):
    api.limit("250", "cost", period="month")
    api.limit(5, period="month")
    assert api.limit("300.5", "cost", "core")["warnings"] == [
        "“Acme cost per month” allows only $250.00 per month for the whole workspace, "
        "so it fills before this limit does."
    ]
    assert api.results("/audit?entity_type=usage_limit")[0]["after"]["maximum"] == "300.50"


@pytest.mark.parametrize("maximum", [0.1, True, "-1", "1e3", "$5", "0.0000000001", "1000000000.01", [], "\u0665"])
def test_a_bad_maximum_is_refused(api, maximum):
    body = {"kind": "cost", "scope": "workspace", "period": "day", "maximum": maximum}
    assert api.refused(400, "POST", "/limits", body)["attr"] == "maximum"


def test_the_largest_reports_at_the_highest_rate_overflow_nothing(api, workspace, price):
    api.patch(f"/prices/{price['id']}", output="1000")
    limit, run = api.limit("1000000000", "cost", mode="monitor"), api.start(id="r")
    for number in range(12):
        api.call(run, f"open-{number}", 10**12)
    api.batch(*[{"op": "usage", "run": "r", "model": "opus", "tokens": 10**12}] * 12)
    assert api.finish(run)["tokens"] == 24 * 10**12
    rebuild_totals(workspace.pk)
    assert api.used(limit) == "4000020000.00"
    assert sum(entry["cost_estimated"] == "capped" for entry in api.results("/runs/r/usage")) == 20


def test_a_cost_limit_adds_no_query(api):
    def queries():
        api.report(api.start(), 1)  # the first reads the configuration
        with CaptureQueriesContext(connection) as captured:
            run = api.start()
            api.call(run, "a", 10)
            api.report(run, 10, "a")
        return len(captured)

    api.limit(10**6)
    before = queries()
    api.limit("5", "cost")
    assert queries() == before


def test_rises_are_announced_once_for_a_transaction(api):
    limit, _, _ = api.limit("5", "cost"), api.limit("5", "cost", period="week", enabled=False), api.start(id="r")
    api.report({"id": "r"}, 1000, "first")
    heard = []

    def listen(standings, rises, **_):
        heard.append(([standing.used for standing in standings], rises))

    usage_rose.connect(listen)
    api.batch(*[{"op": "usage", "run": "r", "model": "opus", "tokens": 1000}] * 2)
    api.post("/runs/r/usage/first/void", reason="Twice")
    usage_rose.disconnect(listen)
    assert heard == [([30_000_000], {limit["id"]: 20_000_000})]


def test_runners_that_reserve_on_two_servers_never_pass_it(apis):
    apis[0].create("/prices", model=apis[0].create("/models", slug="opus")["slug"], input="2", output="10")
    limit = apis[0].limit("0.50", "cost", period="month")

    def spend(api, _):
        run, calls = api.start(), 0
        while (directive := api.call(run, f"c{calls}", 3000)["directive"]) != "stop":
            if directive == "go":
                api.report(run, 3000, f"c{calls}")
                calls += 1
        return calls

    assert sum(at_once(apis, 8, spend)) == 16
    assert apis[1].used(limit) == "0.48"
