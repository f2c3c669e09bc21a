import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.alerts.models import Notification
from apps.alerts.services import create_recipient
from apps.core import clock as runcap_clock
from apps.counters.models import Settlement
from apps.events.delivery import deliver_due
from apps.events.models import Delivery, Event
from apps.policies.models import LargeAttributes
from apps.retention import services
from apps.retention.kinds import RUN_MESSAGE
from apps.retention.models import Straggler
from apps.runs.models import Call, Intervention, Payload, Run
from apps.runs.sweeping import sweep
from apps.usage.services import roll_up
from tests.api import Api
from tests.factories import WorkspaceFactory, operator
from tests.people import member, signed_in
from tests.policies import calls

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def _keep_two_days(settings):
    settings.RETENTION_DAYS = 2


def prune():
    services.prune(rest=lambda _: None)


@pytest.fixture
def outlive(clock):
    def shift_and_prune(days=3):
        clock.shift(days * DAY)
        prune()

    return shift_and_prune


def finished_run(api, id, tokens=100, **fields):
    run = api.start(id=id, payload={"secret": id}, **fields)
    api.call(run, "c1", estimate=tokens)
    api.report(run, tokens, "c1")
    api.finish(run, message=f"private note on {id}")
    return run


def skipped_runs(api, count):
    limit = api.limit(0, period="week")
    runs = [api.start(payload={"n": n}) for n in range(count)]
    api.delete(f"/limits/{limit['id']}")
    return runs


def test_nothing_is_removed_without_a_period(api, settings, outlive):
    settings.RETENTION_DAYS = None
    run, (skipped,) = finished_run(api, "r1"), skipped_runs(api, 1)
    outlive(4000)
    assert (api.run(run)["payload"], api.run(skipped)["payload"]) == ({"secret": "r1"}, {"n": 0})
    assert len(api.results("/events")) == 1


def test_the_period_runs_from_the_finish(api, clock, outlive):
    run = api.start(payload={"a": 1})
    outlive(5)
    assert api.run(run)["payload"] == {"a": 1}
    api.finish(run)
    outlive(2)
    assert api.run(run)["payload"] == {"a": 1}
    outlive(0.1)
    assert api.run(run).items() >= {"payload": None, "status": "completed", "message": RUN_MESSAGE}.items()
    assert not Straggler.objects.exists()


def test_a_waiting_run_keeps_its_payload_and_holds_up_no_other(api, outlive):
    api.workflow("docs/write")
    limit = api.limit(0, "parallel", "docs")
    waiting, later = api.start("docs/write", payload=[1]), finished_run(api, "r1")
    outlive(30)
    assert api.run(later)["payload"] is None
    api.edit(limit, maximum=1)
    sweep()
    assert api.results("/events")[-1]["data"].items() >= {"id": waiting["id"], "payload": [1]}.items()


def test_no_figure_changes(api, workspace, clock):
    limits = [api.limit(10**6, period="month"), api.limit(100, "executions", "core", "month")]
    limits += [api.limit("50", "cost", period="month"), api.limit(450, period="run")]
    calls.publish(api, calls.refunds({"window_seconds": 5 * 86400}))
    for day in range(8):
        finished_run(api, f"r{day}", 100 * (day + 1))
        unreported = api.start(payload={"day": day})
        api.call(unreported, "c1", estimate=7)
        api.finish(unreported)
        api.finish(api.start(unchecked=True))
        skipped_runs(api, 1)
        calls.report(api, calls.refund(api, 10 * (day + 1)))
        calls.refund(api, 1)
        clock.shift(DAY)
    browser = signed_in(member(workspace))

    def figures():
        found = []
        for timezone in ("Asia/Tokyo", "UTC"):  # each change recounts from the ledger
            api.patch("/workspace", timezone=timezone)
            roll_up()
            found += [api.results("/limits"), api.get("/usage"), api.get(f"/limits/{limits[0]['id']}/forecast")]
            found += [api.results("/policies/refunds/counters/refunded")]
            for page in ("usage/", "usage/statements/", "usage/statement.csv", "exceptions/"):
                response = browser.get(f"/w/acme/{page}")
                assert response.status_code == 200
                found.append(re.sub(r"<[^>]*>", "", response.getvalue().decode()))
        call_command("usage", "verify", verbosity=0)
        call_command("audit", "verify", verbosity=0)
        return found

    before, trail = figures(), api.results("/audit")
    prune()
    assert api.results("/audit") == trail
    assert (Payload.objects.count(), Run.objects.filter(status="skipped").count()) == (6, 2)
    assert Settlement.objects.count() == 6
    assert figures() == before
    assert calls.standing(api) == (50 + 60 + 70 + 80, 8)


def test_nothing_counts_twice_and_a_late_report_counts_once(api, outlive):
    tokens, executions = api.limit(10**6, period="month"), api.limit(100, "executions", "core", "month")
    run = finished_run(api, "r1")
    outlive()
    assert not Payload.objects.exists()
    assert not Call.objects.exists()
    for unchecked in (False, True):
        again = api.post("/runs", workflow="core/review", id="r1", payload={"secret": "r1"}, unchecked=unchecked)
        assert (again["status"], again["directive"]) == ("completed", "stop")
    api.refused(409, "POST", "/runs", {"workflow": "core/review", "id": "r1"})
    api.report(run, 100, "c1")
    for _ in range(2):
        api.report(run, 5, "late")
    assert (api.used(tokens), api.used(executions), api.run(run)["tokens"]) == (105, 1, 105)


@pytest.mark.parametrize("running_total", [False, True])
def test_a_late_report_still_replaces_its_estimate(api, outlive, running_total):
    limit, run = api.limit(10**6, period="month"), api.start()
    api.call(run, "c1", estimate=1000)
    api.finish(run)
    outlive()
    if running_total:
        usage = {"session_id": "s", "modelUsage": {"opus": {"inputTokens": 30, "outputTokens": 10}}}
        api.post(f"/runs/{run['id']}/usage", id="c1", format="claude-agent-sdk", usage=usage)
    else:
        api.report(run, 40, "c1")
    assert api.used(limit) == 40


def test_a_run_that_never_counted_goes_altogether(api, workspace, outlive):
    limit = api.limit(0)
    gone, reported = api.start(id="gone"), api.start(id="reported")
    api.report(reported, 5)
    kept = api.start(unchecked=True, payload={"a": 1})
    api.finish(kept)
    outlive()
    api.refused(404, "GET", f"/runs/{gone['id']}")
    assert api.run(reported)["tokens"] == 5
    assert not Intervention.objects.exists()
    browser = signed_in(member(workspace))
    assert "/runs/gone/" not in browser.get(f"/w/acme/limits/{limit['id']}/").text
    page = browser.get(f"/w/acme/runs/{kept['id']}/").text
    assert "It was removed when the retention period ended" in page


def test_decisions_lose_their_attributes_but_still_count_once(api, outlive):
    calls.publish(api, calls.refunds({"window_seconds": 30 * 86400}))
    request = calls.refund_request(100, id="d1")
    request["attributes"]["note"] = "x" * 20_000
    settled, held, released = api.create("/decisions", **request), calls.refund(api, 20), calls.refund(api, 3)
    calls.report(api, settled)
    calls.report(api, released, "failure")
    outlive()
    assert [api.get(calls.path(each))["attributes"] for each in (settled, released)] == [{}, {}]
    assert not LargeAttributes.objects.exists()
    assert api.get(calls.path(held))["attributes"]["amount"] == 20
    assert api.post("/decisions", **request)["state"] == "settled"
    for each in (settled, held, released):
        calls.report(api, each)
    assert calls.standing(api) == (123, 0)
    outlive()
    assert api.get(calls.path(held))["attributes"] == {}


def test_a_counter_goes_on_after_all_its_settlements_have_gone(api, outlive):
    calls.publish(api)
    calls.report(api, calls.refund(api, 100))
    outlive()
    assert not Settlement.objects.exists()
    calls.report(api, calls.refund(api, 7))
    assert calls.standing(api) == (7, 0)
    call_command("usage", "verify", verbosity=0)


def test_a_cursor_from_before_the_oldest_event_is_refused(api, outlive):
    before_any = api.get("/events")["cursor"]
    skipped_runs(api, 2)
    first, last = (event["id"] for event in api.results("/events"))
    outlive()
    assert api.get(f"/events?after={last}") == {"results": [], "cursor": last, "next": None}
    (new,) = skipped_runs(api, 1)
    for cursor in (before_any, first):
        assert api.refused(400, "GET", f"/events?after={cursor}")["code"] == "cursor_expired"
    for query in ("", "?after=0", f"?after={last}"):
        assert [event["data"]["id"] for event in api.results(f"/events{query}")] == [new["id"]]


def test_events_wait_for_a_webhook_that_is_on(api, receiver, outlive):
    webhook = api.create("/webhooks", url=receiver.url)
    (run,) = skipped_runs(api, 1)
    receiver.statuses = [500]
    for _ in range(2):  # first it has not been queued, and then it waits for a retry
        outlive()
        assert Event.objects.count() == 1
        deliver_due(webhook["id"])
    assert receiver.run_ids == [run["id"]] * 2
    prune()
    assert (Event.objects.count(), Delivery.objects.count()) == (0, 0)


def test_an_alerts_deliveries_go_once_they_are_over(workspace, outlive):
    recipient = create_recipient(operator(workspace), channel="email", address="ops@example.com")
    over, pending = (
        Notification.objects.create(workspace=workspace, recipient=recipient, due_at=due_at)
        for due_at in (None, runcap_clock.now())
    )
    outlive(1)
    assert set(Notification.objects.all()) == {over, pending}
    outlive(2)
    assert list(Notification.objects.all()) == [pending]


def test_steps_are_small_and_history_is_not_read_again(api, clock, monkeypatch):
    monkeypatch.setattr(services, "ROWS_PER_STEP", 4)
    other = Api.of(WorkspaceFactory())
    other.workflow()
    for number in range(10):
        finished_run(other if number % 2 else api, f"r{number}")
    clock.shift(3 * DAY)
    left = []
    services.prune(rest=lambda _: left.append(Payload.objects.count()))
    assert list(dict.fromkeys(left)) == [6, 2, 1, 0]
    with CaptureQueriesContext(connection) as queries:
        prune()
    assert all(query["sql"].startswith("SELECT") and "FOR UPDATE" not in query["sql"] for query in queries)
    assert all(query["sql"].endswith("LIMIT 1") for query in queries if '"runs_' in query["sql"])


def test_a_step_frees_only_a_few_large_payloads(api, clock):
    for _ in range(6):
        api.finish(api.start(payload="x" * (2**20 - 2)))
    clock.shift(3 * DAY)
    left = []
    services.prune(rest=lambda _: left.append(Payload.objects.count()))
    assert left[:2] == [2, 0]


@pytest.mark.sqlite
@pytest.mark.parametrize("days", ["0", "30d"])
def test_a_period_that_could_be_misread_is_refused(installation, days):
    installation.environment["RUNCAP_RETENTION_DAYS"] = days
    assert "RUNCAP_RETENTION_DAYS must be a whole number of days" in installation.run("work").stderr
