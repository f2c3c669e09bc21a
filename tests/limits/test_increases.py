import time
from datetime import UTC, datetime, timedelta

import pytest

from apps.audit.models import AuditEntry
from apps.projects.models import Project
from apps.runs.sweeping import sweep
from tests.api import Api

IN_AN_HOUR = "2027-03-17T13:00:00Z"


def add(api, limit, amount, until=IN_AN_HOUR):
    return api.create(f"/limits/{limit['id']}/increases", amount=amount, until=until)


def asking(limit, amount=50):
    return (
        "POST",
        f"/limits/{limit['id']}/increase-requests",
        {"amount": amount, "until": IN_AN_HOUR, "reason": "Launch"},
    )


def answering(increase, approve=True):
    return "POST", f"/increases/{increase['id']}/approval", {"approve": approve}


def test_it_lapses_at_its_instant_with_no_job(api, clock):
    limit = api.limit(100)
    increase = add(api, limit, 50)
    add(api, limit, 5, "2027-03-17T15:00:00+01:00")
    run = api.start(lease_seconds=86_400)
    api.report(run, 120)
    clock.shift(timedelta(hours=1, microseconds=-1))
    assert (api.standing(limit)["maximum"], api.standing(limit)["effective_maximum"]) == (100, 155)
    assert api.start()["status"] == "running"

    clock.shift(timedelta(microseconds=1))
    assert (api.standing(limit)["effective_maximum"], api.standing(limit)["status"]) == (105, "at_limit")
    assert "120 of 105 tokens" in api.start()["message"]
    assert [each["id"] for each in api.results("/increases?status=lapsed")] == [increase["id"]]

    sweep()
    assert api.run(run)["status"] == "stopping"
    assert api.results("/audit?entity_type=limit_increase")[0]["after"]["status"] == "lapsed"


def test_a_date_lasts_to_its_end_in_the_workspace(api):
    api.patch("/workspace", timezone="America/New_York")
    increase = add(api, api.limit("10", "cost"), "2.5", "2027-03-20")
    assert (increase["until"], increase["amount"]) == ("2027-03-21T04:00:00Z", "2.50")


def test_it_never_loosens_a_limit_above(api):
    above = api.limit(100)
    add(api, api.limit(10, subject="core"), 1000)
    assert [each["id"] for each in api.report(api.start(), 100)["limits"]] == [above["id"]]


def test_granting_releases_waiting_runs_and_a_lapse_interrupts_none(api, clock):
    limit = api.limit(1, "parallel", "core")
    runs = [api.start(lease_seconds=86_400) for _ in range(3)]
    add(api, limit, 1)
    sweep()
    assert api.statuses(runs) == ["running", "running", "on_hold"]
    clock.shift(timedelta(hours=1))
    api.finish(runs[0])
    sweep()
    assert api.statuses(runs) == ["completed", "running", "on_hold"]


def test_ending_one_early_stops_runs_over_the_limit(api):
    increase, run = add(api, api.limit(100, period="run"), 50), api.start()
    assert api.report(run, 120)["status"] == "running"
    assert api.post(f"/increases/{increase['id']}/end")["status"] == "ended"
    assert api.run(run)["status"] == "stopping"


def test_whoever_sees_a_refused_run_may_ask_and_someone_else_answers(api, workspace):
    limit, member = api.limit(0), Api.of(workspace, "Members", name="member")
    add(api, api.limit(5, period="week"), 5)
    member.refused(403, *asking(limit))
    api.start()
    request = member.expect(201, *asking(limit))
    assert member.results("/increases") == [request]
    assert api.start()["status"] == "skipped"
    member.refused(403, "POST", f"/limits/{limit['id']}/increases", asking(limit)[2])
    Api.of(workspace, permissions=["usageLimit.read"]).refused(403, *answering(request))

    for _ in range(2):
        assert api.expect(200, *answering(request))["answered_by"] == "test key"
    api.refused(409, *answering(request, approve=False))
    assert api.standing(limit)["effective_maximum"] == 50
    assert [entry["actor"] for entry in api.results("/audit?entity_type=limit_increase")[:2]] == ["test key", "member"]


def test_nobody_answers_their_own_request(api):
    request = api.expect(201, *asking(api.limit(0)))
    for approve in (True, False):
        assert api.refused(403, *answering(request, approve))["code"] == "self_approval"
    assert api.post(f"/increases/{request['id']}/end")["status"] == "withdrawn"


def test_a_lead_cannot_raise_their_own_budget(api, workspace):
    lead = Api.of(workspace, permissions=["usageLimit.read", "usageLimit.edit"], projects=Project.objects.all())
    budget = api.limit(5, subject="core")
    add(lead, api.limit(5, subject="core/review"), 1)
    lead.refused(403, "POST", f"/limits/{budget['id']}/increases", asking(budget)[2])
    lead.refused(403, *answering(api.expect(201, *asking(budget))))


def test_a_request_that_has_run_out_cannot_be_granted(api, workspace, clock):
    request = Api.of(workspace).expect(201, *asking(api.limit(0)))
    clock.shift(timedelta(hours=1))
    api.refused(409, *answering(request))


def test_removing_the_limit_takes_its_increases_into_the_audit_trail(api):
    add(api, api.limit(5, subject="core"), 1)
    api.delete("/projects/core")
    assert api.results("/increases") == []
    assert api.results("/audit?entity_type=limit_increase")[0]["action"] == "removed"


@pytest.mark.parametrize(
    "change",
    [
        *({"amount": amount} for amount in (0, -1, "5", 1.5, 2**53 - 1)),
        *({"until": day} for day in ("2027-03-16", "2027-03-17T14:00", "9999-12-31", "0001-01-01T00:00+05:00", "soon")),
        {"reason": " "},
    ],
)
def test_a_bad_request_names_its_field(api, change):
    method, path, body = asking(api.limit(5))
    assert api.refused(400, method, path, body | change)["attr"] == next(iter(change))


def test_every_server_sees_it_come_and_go_and_runs_are_stopped(apis):
    first, second = apis
    limit, run = first.limit(100, period="month"), first.start()
    assert second.standing(limit)["effective_maximum"] == 100
    until = datetime.now(UTC) + timedelta(seconds=8)
    add(first, limit, 50, until.isoformat())
    assert second.report(run, 120)["status"] == "running"
    time.sleep((until - datetime.now(UTC)).total_seconds())
    assert [each.start()["status"] for each in apis] == ["skipped"] * 2
    while second.run(run)["status"] != "stopping":
        assert datetime.now(UTC) < until + timedelta(seconds=10)
        time.sleep(0.2)


def test_many_lapses_are_recorded_a_few_at_a_time(api, clock, monkeypatch):
    monkeypatch.setattr("apps.limits.increases.services.MOST_LAPSES_AT_ONCE", 2)
    limit = api.limit(100, subject="core/review")
    for _ in range(3):
        add(api, limit, 1)
    clock.shift(timedelta(hours=1))
    for recorded in (2, 3):
        sweep()
        entries = AuditEntry.objects.filter(entity_type="limit_increase", action="changed")
        assert [(each.before["status"], each.after["status"]) for each in entries] == [("granted", "lapsed")] * recorded
        assert api.standing(limit)["effective_maximum"] == 100
