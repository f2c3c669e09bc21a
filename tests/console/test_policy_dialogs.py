"""A dialog names what it acts on, and does nothing if that has changed since it was shown."""

from datetime import timedelta

import pytest

from apps.policies.models import Policy, PolicyVersion
from tests.console.forms import send
from tests.people import member, signed_in
from tests.policies.calls import answer, decide, draft, one_rule, path, publish, refund, refunds, report, standing

POLICIES = "/w/acme/policies/"


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace, email="admin@example.com"))


def page_of(client, decision, step=""):
    return client.get(f"{POLICIES}-/decisions/{decision['id']}/{step}")


@pytest.mark.parametrize(("amount", "step"), [(60_000, "approve/"), (60_000, "reject/"), (1999, "resolve/")])
def test_a_dialog_shows_the_customer_amount_and_id_however_many_attributes_there_are(agent, client, amount, step):
    filler = {f"note{n}": "x" * 1000 for n in range(20)}
    decision = decide(agent, "refund.create", filler | {"amount": amount, "customer": "cus_7", "currency": "GBP"})
    page = page_of(client, decision, step)
    assert page.context["summary"].attributes[:2] == [("customer", "cus_7"), ("amount", str(amount))]
    for words in (decision["id"], f"{amount:,} GBP pence", "more attributes than fit here"):
        assert words in page.text


def test_a_second_approver_is_told_who_was_first_and_keeps_their_note(api, agent, client):
    decision = refund(agent, 60_000)
    opened = page_of(client, decision, "approve/")
    answer(api, decision, note="First")
    late = send(client, opened, {"note": "Second<"})
    assert late.status_code == 409
    assert ("Approved by test key: First" in late.text, "You wrote: Second&lt;" in late.text) == (True, True)
    assert ">Approve</button>" not in late.text


def test_a_request_that_was_cancelled_says_so_and_asks_again(api, agent, client):
    decision = refund(agent, 60_000)
    opened = page_of(client, decision, "approve/")
    report(agent, decision, "cancelled")
    again = send(client, opened)
    assert (again.status_code, api.get(path(decision))["state"]) == (409, "awaiting_approval")
    for page in (again, page_of(client, decision), client.get("/w/acme/approvals/")):
        assert "The service cancelled this request" in page.text
    assert send(client, again).status_code == 302


@pytest.mark.parametrize(("outcome", "counts"), [("unknown", (0, 100)), ("success", (100, 0))])
def test_a_hold_that_was_reported_on_meanwhile_is_not_resolved(api, agent, client, outcome, counts):
    decision = refund(agent, 100)
    opened = page_of(client, decision, "resolve/")
    report(agent, decision, outcome)
    assert send(client, opened, {"outcome": "failure", "reason": "Never sent"}).status_code == 409
    assert standing(api) == counts


@pytest.mark.parametrize("step", ["publish", "discard", "delete", "versions/1/restore"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_is_done_to_a_draft_that_was_not_shown(api, client, step, is_replaced):
    publish(api)
    draft(api, refunds({"unit": "GBP"}))
    opened = client.get(f"{POLICIES}refunds/{step}/")
    assert "Refunds" in opened.context["title"]
    if is_replaced:
        api.delete("/policies/refunds")
        publish(api)
    before = draft(api, refunds({"window_seconds": 5}))
    again = send(client, opened, {"confirm_restart": "on"})
    assert (again.status_code, api.get("/policies/refunds")) == (409, before)
    assert " checked" not in again.text
    assert send(client, again, {"confirm_restart": "on"}).status_code == 302


def test_a_decision_shows_every_outcome_in_order(api, agent, client, clock):
    decision = refund(agent, 60_000)
    for step in (
        lambda: report(agent, decision, "unknown"),
        lambda: answer(api, decision),
        lambda: api.post(path(decision, "resolution"), outcome="failure", reason="Lost"),
        lambda: report(agent, decision, attributes={"amount": 90_000}),
    ):
        clock.shift(timedelta(seconds=1))
        step()
    assert [step[1:] for step in page_of(client, decision).context["timeline"]] == [
        ("Asked for by agent", ""),
        ("Reported as unknown", ""),
        ("Approved by test key", ""),
        ("Resolved as failure by test key", "Lost"),
        ("Reported as success", "amount was 90,000, not 60,000"),
    ]


def test_a_decision_keeps_its_own_rule_when_the_slug_is_reused(api, client, workspace):
    publish(api, one_rule("attributes.amount > 5", "require_approval"))
    old, first = decide(api, attributes={"amount": 9}), Policy.objects.get().pk
    api.delete("/policies/refunds")
    assert f"{POLICIES}refunds/versions/" in client.get(POLICIES).text
    for step in ("versions/", "versions/1/", "decisions/"):
        assert client.get(f"{POLICIES}refunds/{step}").status_code == 200
    publish(api, one_rule("attributes.amount > 7777"))
    PolicyVersion.objects.update(number=1)  # as earlier releases numbered them
    link = f"{POLICIES}refunds/versions/1/?policy={first}"
    assert link in page_of(client, old).text
    for page in (page_of(client, old), client.get(link)):
        assert ("If amount is above 5" in page.text, "7,777" in page.text) == (True, False)
    approver = signed_in(member(workspace, permissions=["decision.approve"]))
    assert "is above 5" not in page_of(approver, old).text


def test_the_log_includes_both_of_its_days(agent, client, clock):
    days = []
    for number in range(3):
        days.append(refund(agent, 1, id=f"day-{number}")["created_at"][:10])
        clock.shift(timedelta(days=1))
    page = client.get(f"{POLICIES}-/decisions/", {"since": days[1], "until": days[1], "attribute": "customer=c1"})
    assert [decision.external_id for decision, _ in page.context["rows"]] == ["day-1"]
