from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.alerts import watching
from apps.alerts.forecasting import Forecaster
from apps.counters.counters import Counters
from apps.limits.increases.services import end_increase
from apps.limits.signals import usage_rose
from apps.projects.models import Project
from apps.runs.sweeping import sweep
from apps.usage.services import roll_up
from apps.workspaces.models import Workspace
from tests.api import Api
from tests.factories import operator


def percents(api):
    return [alert["percent"] for alert in api.results("/alerts")][::-1]


def spend(api, tokens, path="core/review"):
    """As a last report, which counts even when the limit is full."""
    run = api.start(path, unchecked=True)
    api.finish(run, report={"id": "r", "model": "opus", "tokens": tokens})
    return run


def test_each_threshold_alerts_once_in_a_window(api, clock):
    limit = api.limit(1000, subject="core", warning_percent=80, name="Daily")
    api.create("/alert-thresholds", percent=80)
    api.create("/alert-thresholds", percent=50, limit=limit["id"])
    api.limit(1500, subject="core", period="week")
    for tokens, expected in [(499, []), (1, [50]), (299, [50]), (300, [50, 80, 100]), (5, [50, 80, 100])]:
        spend(api, tokens)
        assert percents(api) == expected
    event = [each for each in api.results("/events") if each["type"] == "limit.threshold"][-1]
    assert event["id"] == api.results("/alerts")[0]["id"]
    assert (event["data"]["title"], event["data"]["limit"]["used"]) == ("Daily is full", 1099)
    assert "Project core is at 1,099 of 1,000 tokens today (resets 2027-03-18)." in event["data"]["message"]
    clock.shift(timedelta(days=1))
    spend(api, 500)
    assert sorted(percents(api)[3:]) == [50, 80, 100]  # the new day's first, and the week's two


def test_it_alerts_again_only_if_the_maximum_was_raised(api):
    limit = api.limit(1000, warning_percent=80)
    spend(api, 950)
    api.edit(limit, maximum=1100)  # still above the warning, so nothing is crossed
    api.edit(limit, name="Renamed")
    assert percents(api) == [80]
    api.edit(limit, maximum=2000)
    spend(api, 650)
    assert percents(api) == [80, 80]


@pytest.mark.parametrize(("real", "again"), [(0, [80, 100]), (850, [100])])
def test_after_a_void_real_crossings_alert(api, real, again):
    api.limit(1000, warning_percent=80)
    spend(api, real)
    for _ in range(3):
        api.post(f"/runs/{spend(api, 5000)['id']}/usage/r/void", reason="A mistake")
    assert percents(api) == [80, 100, *again * 2]
    spend(api, 1000)
    assert percents(api) == [80, 100, *again * 3]


@pytest.mark.parametrize(("more", "again"), [(0, [100]), (700, [80, 100])])
@pytest.mark.parametrize("how", ["lapses", "is ended", "is edited away"])
def test_a_limit_that_is_full_again_when_more_room_ends_alerts(api, clock, how, more, again):
    limit = api.limit(1000, warning_percent=80)
    spend(api, 1000)
    if how == "is edited away":
        api.edit(limit, maximum=2000)
    else:
        increase = api.create(f"/limits/{limit['id']}/increases", amount=1000, until="2027-03-17T13:00:00Z")
    spend(api, more)
    if how == "lapses":
        clock.shift(timedelta(hours=1))
        sweep()
    elif how == "is ended":
        end_increase(operator(Workspace.objects.get()), increase["id"])
    else:
        api.edit(limit, maximum=1000)
    api.edit(limit, name="Renamed")
    assert percents(api) == [80, 100, *again]


def test_a_crossing_after_a_corrected_estimate_alerts_once_more(api):
    api.limit(1000, warning_percent=80)
    for expected in ([80], [80, 80], [80, 80]):
        run = api.start()
        api.call(run, "c", 900)
        api.finish(run)
        api.report(run, 10, "c")
        assert percents(api) == expected


def test_an_address_that_is_a_recipient_twice_is_sent_one_message(api):
    api.limit(10, subject="core")
    slack = {"channel": "slack", "address": "https://hooks.slack.com/services/T/B/secret"}
    recipients = [
        api.create("/alert-recipients", **fields)
        for fields in (
            {"channel": "email", "address": "Lead@example.com", "project": "core"},
            {"channel": "email", "address": "lead@example.com"},
            {"channel": "email", "address": "other@example.com", "project": "core"},
            slack | {"project": "core"},
            slack,
        )
    ]
    spend(api, 10)
    assert [len(api.results(f"/alert-recipients/{each['id']}/deliveries")) for each in recipients] == [0, 1, 1, 0, 1]


def test_an_edit_that_reaches_a_threshold_alerts_of_the_highest(api):
    limit = api.limit(1000, enabled=False, warning_percent=10)
    spend(api, 600)
    api.create("/alert-thresholds", percent=50)
    assert percents(api) == []
    api.edit(limit, enabled=True)
    assert percents(api) == [50]
    api.edit(limit, maximum=600)
    api.edit(limit, maximum=500)
    assert percents(api) == [50, 100]


def test_which_limits_alert_and_what_they_say(api):
    api.limit(0, period="week")
    api.limit(5, period="run")
    api.limit(1, "parallel", "core")
    api.limit(1, "executions", "core")
    api.limit("0.0000001", "cost", mode="monitor")
    spend(api, 10)
    messages = sorted(alert["message"] for alert in api.results("/alerts"))
    assert len(messages) == 2
    assert messages[0].endswith("Until it resets or is raised, new runs are skipped.")
    assert "of $0.0000001 today" in messages[1]
    assert messages[1].endswith("monitor mode, so it stops nothing.")


def test_a_report_that_crosses_nothing_gains_no_query(api):
    api.limit(1000, warning_percent=10)
    api.create("/alert-thresholds", percent=90)
    run = api.start()
    api.report(run, 200)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            api.report(run, 1)
        return len(captured)

    watched = queries()
    assert usage_rose.disconnect(watching._after_usage)
    try:
        assert queries() == watched
    finally:
        usage_rose.connect(watching._after_usage)


def test_an_alert_is_undone_with_the_report_that_caused_it(api, monkeypatch):
    api.limit(10)
    run = api.start()
    with monkeypatch.context() as patch:
        flush = Counters.flush
        patch.setattr(Counters, "flush", lambda *given: 1 / 0 if watching.Alert.objects.exists() else flush(*given))
        with pytest.raises((ZeroDivisionError, AssertionError)):
            api.report(run, 10)
    assert percents(api) == []
    api.report(run, 10)
    assert percents(api) == [100]


def test_a_forecast_alerts_once_and_only_those_who_want_it(api, workspace, clock):
    clock.shift(timedelta(days=-15))
    api.limit(2400, period="month", name="Monthly")
    api.limit(10**6, subject="core", period="month")
    wanting, other = (
        api.create("/alert-recipients", channel="email", address=f"{forecasts}@example.com", forecasts=forecasts)
        for forecasts in (True, False)
    )
    for _ in range(15):
        spend(api, 100)
        clock.shift(timedelta(days=1))
    roll_up()
    for _ in range(2):
        watching.look_ahead(workspace.pk)
    (alert,) = api.results("/alerts")
    assert (alert["reason"], alert["title"][:-1]) == ("forecast", "Monthly is forecast to fill on 2027-03-2")
    assert [len(api.results(f"/alert-recipients/{each['id']}/deliveries")) for each in (wanting, other)] == [1, 0]


def test_a_projects_lead_has_that_project_alone(api, workspace):
    api.workflow("other/job")
    own, foreign, above = api.limit(9, subject="core/review"), api.limit(9, subject="other/job"), api.limit(9)
    theirs = api.create("/alert-thresholds", percent=5, limit=foreign["id"])
    api.create("/alert-recipients", channel="email", address="finance@example.com")
    lead = Api.of(workspace, projects=[Project.objects.get(slug="core")])
    email = {"channel": "email", "address": "lead@example.com"}
    for limit in (foreign["id"], above["id"], None):
        lead.refused(403, "POST", "/alert-thresholds", {"percent": 50, "limit": limit})
    for project in ("other", None):
        lead.refused(403, "POST", "/alert-recipients", email | {"project": project})
    Api.of(workspace, permissions=["usageLimit.edit"]).refused(403, "POST", "/alert-recipients", email)
    Api.of(workspace, "Members").refused(403, "GET", "/alerts")
    lead.refused(404, "DELETE", f"/alert-thresholds/{theirs['id']}")
    recipient = lead.create("/alert-recipients", **email, project="core")
    threshold = lead.create("/alert-thresholds", percent=50, limit=own["id"])

    spend(api, 9, "other/job")
    spend(api, 5)
    assert [alert["limit"] for alert in lead.results("/alerts")] == [own["id"], above["id"]]
    assert (lead.results("/alert-recipients"), lead.results("/alert-thresholds")) == ([recipient], [threshold])
    assert len(lead.results(f"/alert-recipients/{recipient['id']}/deliveries")) == 1

    api.delete("/projects/core")
    assert (len(api.results("/alert-recipients")), api.results("/alert-thresholds")) == (1, [theirs])
    removed = {entry["entity_type"] for entry in api.results("/audit") if entry["action"] == "removed"}
    assert {"alert_threshold", "alert_recipient"} <= removed


def test_thresholds_that_make_no_sense_are_refused(api):
    api.create("/alert-thresholds", percent=50)
    api.refused(409, "POST", "/alert-thresholds", {"percent": 50})
    api.refused(400, "POST", "/alert-thresholds", {"percent": 100})
    per_run = api.limit(5, period="run")["id"]
    assert api.refused(400, "POST", "/alert-thresholds", {"percent": 50, "limit": per_run})["attr"] == "limit"


def test_a_workspace_at_rest_is_looked_at_once_an_hour(api, workspace, clock, django_assert_num_queries, monkeypatch):
    api.limit(100, period="month")
    looks, look_ahead, forecaster = [], watching.look_ahead, Forecaster()
    monkeypatch.setattr(watching, "look_ahead", lambda id: looks.append(id) or look_ahead(id))
    forecaster.run()
    with django_assert_num_queries(1):
        forecaster.run()
    for change in (api.start, lambda: api.limit(5), lambda: clock.shift(timedelta(hours=1))):
        change()
        forecaster.run()
    assert looks == [workspace.pk] * 4
