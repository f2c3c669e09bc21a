import json
from datetime import timedelta

import pytest

from apps.events.models import Event
from apps.policies import operations
from apps.policies.enforcement import lifecycle
from apps.policies.models import Decision
from apps.runs.sweeping import sweep
from tests.api import Api
from tests.policies.calls import answer, decide, one_rule, path, publish, refund, refunds, report, standing, values

INSTANT = timedelta(microseconds=1)


def test_success_settles_the_held_amount_once(api, agent):
    decision = refund(agent, 100)
    for outcome in ("success", "success", "unknown", "cancelled"):
        settled = report(agent, decision, outcome)
        assert (settled["state"], settled["outcome"], settled["unauthorized"]) == ("settled", "success", False)
    report(agent, decision, attributes={"amount": 5})
    assert standing(api) == (100, 0)


@pytest.mark.parametrize(("actual", "settled"), [({"amount": 70}, 70), ({"amount": 0}, 0), ({"other": 1}, 100)])
def test_success_settles_the_actual_amount(api, agent, actual, settled):
    report(agent, refund(agent, 100), attributes=actual)
    assert standing(api) == (settled, 0)


def test_a_bad_actual_amount_is_refused_and_changes_nothing(api, agent):
    decision = refund(agent, 100)
    error = agent.refused(400, "POST", path(decision, "outcome"), {"outcome": "success", "attributes": {"amount": -1}})
    assert (error["attr"], error["detail"]) == ("attributes.amount", "attributes.amount is negative.")
    assert standing(api) == (0, 100)


@pytest.mark.parametrize("actual", [19.99, -1, "20", 2**60])
def test_a_monitoring_policy_refuses_no_report(api, actual):
    requests = {"name": "refunded", "measure": "count", "group_by": ["customer"], "window_seconds": 60}
    publish(api, refunds(counters=[requests | {"actions": ["refund.create"]}], rules=[]))
    publish(api, refunds(mode="monitor"), "watch")
    settled = report(api, refund(api, 20), attributes={"amount": actual})
    assert (settled["state"], "excesses" in settled, standing(api)) == ("settled", False, (1, 0))
    assert [group["settled"] for group in api.results("/policies/watch/counters/refunded")] == [20]


@pytest.mark.parametrize(
    ("amount", "outcome", "message"),
    [
        (5, "success", "Carried out, and counted."),
        (0, "success", "Carried out."),
        (None, "success", "Carried out."),
        ("ten", "success", "Carried out without permission."),
        (300_000, "success", "Carried out without permission, and counted."),
        (5, "failure", "Not carried out, so its capacity was released."),
        (None, "failure", "Not carried out."),
    ],
)
def test_a_message_says_counted_or_released_only_if_something_was(agent, amount, outcome, message):
    decision = decide(agent, "uncovered") if amount is None else refund(agent, amount)
    assert report(agent, decision, outcome)["message"] == message


def test_earlier_outcomes_are_kept(agent):
    decision = refund(agent, 5)
    assert "earlier_outcomes" not in report(agent, decision, "unknown")
    for outcome in ("unknown", "failure", "success", "success"):
        report(agent, decision, outcome)
    assert [each["outcome"] for each in agent.get(path(decision))["earlier_outcomes"]] == ["unknown", "failure"]


@pytest.mark.parametrize("padding", ["", "x" * 20_000], ids=["small", "large"])
def test_a_success_above_what_was_approved_is_marked_even_without_a_counter(api, agent, padding):
    publish(api, one_rule("attributes.amount > 500", "require_approval"), "large")
    for reported in (599.5, 600, 9000):
        decision = decide(agent, attributes={"amount": 600, "order": 1, "padding": padding})
        answer(api, decision)
        report(agent, decision, attributes={"amount": reported, "order": 1})
    (found,) = api.results("/decisions?exceeded=true")
    assert (found["message"], found["unauthorized"]) == ("Carried out for more than was approved.", False)
    assert found["excesses"] == [{"attribute": "amount", "asked": 600, "reported": 9000}]


def test_a_second_approver_is_told_that_their_answer_was_not_recorded(api, agent, workspace):
    decision, second = refund(agent, 60_000), Api.of(workspace, name="test key")
    first = answer(api, decision, note="Checked")
    for caller, body in [(second, {}), (second, {"note": "Checked"}), (api, {"note": "Only half"})]:
        error = caller.refused(409, "POST", path(decision, "approval"), {"approve": True, **body})
        assert "already approved by test key, so this answer was not recorded" in error["detail"]
    assert answer(api, decision, note="Checked") == first


def test_failure_releases_but_is_refused_after_success(api, agent):
    failed, done = refund(agent, 100), refund(agent, 7)
    assert [report(agent, failed, "failure")["state"] for _ in range(2)] == ["released"] * 2
    report(agent, done)
    agent.refused(409, "POST", path(done, "outcome"), {"outcome": "failure"})
    assert standing(api) == (7, 0)


@pytest.mark.parametrize("first", ["cancelled", "unknown", None])
@pytest.mark.parametrize(("later", "end"), [("success", (100, 0)), ("failure", (0, 0))])
def test_anything_else_stays_held_until_a_later_report(api, agent, first, later, end):
    decision = refund(agent, 100)
    if first:
        assert report(agent, decision, first)["state"] == "pending"
    assert standing(api) == (0, 100)
    report(agent, decision, later)
    assert standing(api) == end


@pytest.mark.parametrize(
    ("amount", "before", "unauthorized"),
    [
        (300_000, [], True),
        (300_000, ["failure"], True),
        (60_000, [], True),
        (60_000, ["reject"], True),
        (60_000, ["failure"], True),
        (60_000, ["approve", "failure"], False),
        (100, ["failure"], False),
    ],
)
def test_a_late_or_forbidden_success_is_counted_once(api, agent, amount, before, unauthorized):
    decision = refund(agent, amount)
    for step in before:
        report(agent, decision, step) if step == "failure" else answer(api, decision, step == "approve")
    for _ in range(2):
        settled = report(agent, decision)
        assert (settled["state"], settled["unauthorized"]) == ("settled", unauthorized)
        assert settled["result"] == decision["result"]
    assert standing(api) == (amount, 0)
    assert len(api.results("/decisions?unauthorized=true")) == unauthorized


def test_success_after_an_unreadable_amount_counts_the_actual_one(api, agent):
    report(agent, refund(agent, "ten"), attributes={"amount": 10})
    assert standing(api) == (10, 0)


def test_approval_keeps_the_hold_and_lets_the_caller_go(api, agent):
    decision = refund(agent, 60_000)
    assert standing(api) == (0, 60_000)
    approved = answer(api, decision, note="Checked the order")
    assert (approved["state"], approved["directive"], approved["expires_at"]) == ("pending", "go", None)
    assert approved["message"] == "Approved by test key: Checked the order"
    assert answer(api, decision) == approved == agent.get(path(decision) + "?wait=5")
    api.refused(409, "POST", path(decision, "approval"), {"approve": False})
    assert standing(api) == (0, 60_000)


def test_rejection_releases(api, agent):
    decision = refund(agent, 60_000)
    rejected = answer(api, decision, False)
    assert (rejected["state"], rejected["directive"]) == ("rejected", "stop")
    api.refused(409, "POST", path(decision, "approval"), {"approve": True})
    assert standing(api) == (0, 0)


def test_an_unanswered_approval_lets_go_after_24_hours_with_no_job(api, agent, clock):
    decision = refund(agent, 60_000)
    clock.shift(timedelta(hours=24) - INSTANT)
    assert standing(api) == (0, 60_000)
    clock.shift(INSTANT)
    unwritten = agent.get(path(decision))
    assert (unwritten["state"], unwritten["directive"]) == ("expired", "stop")
    assert api.results("/decisions?state=awaiting_approval") == []
    assert api.results("/decisions?state=expired") == [unwritten]
    assert standing(api) == (0, 0)
    assert agent.get(path(decision)) == unwritten
    api.refused(409, "POST", path(decision, "approval"), {"approve": True})


def test_whoever_asked_cannot_approve(api, agent):
    own = refund(api, 60_000)
    assert api.refused(403, "POST", path(own, "approval"), {"approve": True})["code"] == "self_approval"
    agent.refused(403, "POST", path(own, "approval"), {"approve": True})
    assert api.get(path(own))["state"] == "awaiting_approval"


def test_events_tell_of_each_request_and_its_answer_once(api, agent, clock):
    answered, ignored = refund(agent, 60_000), refund(agent, 60_000)
    answer(api, answered)
    answer(api, answered)
    clock.shift(timedelta(days=1))
    sweep()
    assert Decision.objects.get(external_id=ignored["id"]).state == "expired"
    sweep()
    events = [(event.type, json.loads(event.data)) for event in Event.objects.order_by("pk")]
    assert [(kind, data["id"], data["state"]) for kind, data in events] == [
        ("decision.awaiting_approval", answered["id"], "awaiting_approval"),
        ("decision.awaiting_approval", ignored["id"], "awaiting_approval"),
        ("decision.answered", answered["id"], "pending"),
        ("decision.answered", ignored["id"], "expired"),
    ]


def test_unresolved_holds_are_listed_by_age_and_resolved_into_the_audit_trail(api, agent):
    old, done, new = (refund(agent, amount) for amount in (100, 20, 3))
    report(agent, done)
    decide(agent, "holds.nothing")
    assert [d["id"] for d in api.results("/decisions?unresolved=true")] == [old["id"], new["id"]]

    agent.refused(403, "POST", path(old, "resolution"), {"outcome": "failure", "reason": "Mine"})
    assert api.refused(400, "POST", path(old, "resolution"), {"outcome": "failure", "reason": " "})["attr"] == "reason"
    assert standing(api) == (20, 103)
    api.post(path(old, "resolution"), outcome="success", reason="The bank paid 90", attributes={"amount": 90})
    assert api.post(path(new, "resolution"), outcome="failure", reason="Never sent")["state"] == "released"
    api.refused(409, "POST", path(done, "resolution"), {"outcome": "failure", "reason": "Too late"})
    assert standing(api) == (110, 0)
    assert api.results("/decisions?unresolved=true") == []
    entry = api.results("/audit?entity_type=resolved_hold")[-1]
    assert (entry["actor"], entry["after"]["reason"]) == ("test key", "The bank paid 90")
    assert entry["after"]["amounts"] == {"refunds.refunded": 90}


def test_a_policys_decisions_page_and_filter(api, agent):
    small, _, large, admins = refund(agent, 10), decide(agent, "other"), refund(agent, 60_000), refund(api, 1)
    first = api.get("/decisions?policy=refunds&page_size=2")
    assert first["results"] + api.results(first["next"].partition("/api/v1")[2]) == [admins, large, small]
    assert api.results("/decisions?policy=refunds&state=pending") == [admins, small]
    assert agent.results("/decisions?policy=refunds") == [large, small]
    assert api.results("/decisions?policy=absent") == []


def test_each_permission_reads_its_own_share_of_decisions(api, agent, workspace):
    small, large, admins = refund(agent, 10), refund(agent, 60_000), refund(api, 1)
    readers = [
        (agent, [large, small]),
        (Api.of(workspace, permissions=["decision.approve"], name="approver"), [large]),
        (Api.of(workspace, "Auditors", name="auditor"), [admins, large, small]),
    ]
    for reader, visible in readers:
        assert reader.results("/decisions") == visible
    agent.refused(404, "GET", path(admins))
    assert not {"attributes", "policies"} & report(agent, admins).keys()
    member = Api.of(workspace, "Members", name="member")
    member.refused(403, "GET", "/decisions")
    member.refused(403, "POST", "/decisions", {"action": "a"})
    member.refused(403, "POST", path(small, "outcome"), {"outcome": "failure"})


def test_every_number_of_an_approved_request_is_compared_with_its_report(api, agent):
    publish(api, {"actions": ["pay"], "default": "require_approval"}, "payments")
    decision = decide(agent, "pay", {"amount": 600, "fee": 5, "urgent": False, "lines": [{"price": 1.5}], "to": "1"})
    answer(api, decision)
    actual = {"amount": 9000, "fee": 4, "urgent": True, "lines": [{"price": 2}, {"price": 3}], "to": 2, "new": 1}
    assert report(agent, decision, attributes=actual)["excesses"] == [
        {"attribute": "amount", "asked": 600, "reported": 9000},
        {"attribute": "lines.0.price", "asked": 1.5, "reported": 2},
    ]


def test_without_an_approval_only_the_numbers_that_a_policy_reads_are_compared(api, agent):
    publish(api, one_rule("attributes.amount > 500"), "large")
    decision = decide(agent, attributes={"amount": 5, "order": 1})
    excesses = report(agent, decision, attributes={"amount": 6, "order": 2})["excesses"]
    assert excesses == [{"attribute": "amount", "asked": 5, "reported": 6}]


def test_many_holds_that_expire_together_are_all_released_first_but_in_several_transactions(agent, clock, monkeypatch):
    def expire(ctx, overdue, real=lifecycle.expire):
        expired.append(len(overdue))
        real(ctx, overdue)

    expired = []
    for _ in range(7):
        refund(agent, 100, managed=True)
    clock.shift(301)
    monkeypatch.setattr(operations, "MOST_EXPIRED_AT_ONCE", 3)
    monkeypatch.setattr(lifecycle, "expire", expire)
    assert (values(refund(agent, 1))["held"], expired) == (0, [3, 3, 1])
