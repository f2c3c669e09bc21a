from datetime import timedelta

import pytest

from tests.api import Api
from tests.policies.calls import answer, path, refund, standing

INSTANT = timedelta(microseconds=1)


def claim(api, decision, claim_id="secret"):
    return api.post(path(decision, "claim"), claim_id=claim_id)


def refused_claim(api, decision, claim_id="secret"):
    return api.refused(409, "POST", path(decision, "claim"), {"claim_id": claim_id})["code"]


def execute(api, decision, outcome, **fields):
    return api.post(path(decision, "execution"), claim_id="secret", outcome=outcome, **fields)


@pytest.mark.parametrize(("fields", "seconds"), [({}, 300), ({"expires_in_seconds": 7}, 7)])
def test_unclaimed_it_expires_and_lets_go_at_that_instant(api, agent, clock, fields, seconds):
    decision = refund(agent, 100, managed=True, **fields)
    assert decision["state"] == "authorized"
    clock.shift(timedelta(seconds=seconds) - INSTANT)
    assert standing(api) == (0, 100)
    clock.shift(INSTANT)
    assert agent.get(path(decision))["state"] == "expired"
    assert standing(api) == (0, 0)
    assert refused_claim(agent, decision) == "expired"


def test_the_time_to_claim_runs_from_the_approval(api, agent, clock):
    decision = refund(agent, 60_000, managed=True)
    assert refused_claim(agent, decision) == "not_allowed"
    clock.shift(timedelta(hours=3))
    assert answer(api, decision)["expires_at"] == "2027-03-17T15:05:00Z"
    clock.shift(timedelta(seconds=299))
    assert claim(agent, decision)["state"] == "executing"


def test_one_claimer_wins_and_may_retry(api, agent, workspace):
    decision = refund(agent, 100, managed=True)
    worker = Api.of(workspace, "Services", name="worker")
    won = claim(worker, decision)
    assert (won["directive"], won["attributes"]) == ("go", decision["attributes"])
    assert claim(worker, decision) == won == worker.get(path(decision))
    assert "secret" not in str(api.get(path(decision)))
    assert refused_claim(agent, decision, "other") == "already_claimed"
    agent.refused(409, "POST", path(decision, "execution"), {"claim_id": "other", "outcome": "failure"})


def test_only_what_is_authorized_can_be_claimed_or_executed(agent):
    assert refused_claim(agent, refund(agent, 300_000, managed=True)) == "not_allowed"
    assert refused_claim(agent, refund(agent, 1)) == "not_managed"
    unclaimed = refund(agent, 1, managed=True)
    agent.refused(409, "POST", path(unclaimed, "execution"), {"claim_id": "secret", "outcome": "success"})


@pytest.mark.parametrize("unclear", ["unknown", "cancelled"])
@pytest.mark.parametrize(("outcome", "state", "end"), [("success", "settled", 90), ("failure", "released", 0)])
def test_once_claimed_it_holds_until_the_claimer_reports(api, agent, clock, unclear, outcome, state, end):
    decision = refund(agent, 100, managed=True)
    claim(agent, decision)
    clock.shift(timedelta(days=30))
    assert standing(api) == (0, 100)
    uncertain = execute(agent, decision, unclear)
    assert (uncertain["state"], uncertain["directive"]) == ("uncertain", "stop")
    assert standing(api) == (0, 100)
    assert api.results("/decisions?unresolved=true") == [uncertain]
    for _ in range(2):
        assert execute(agent, decision, outcome, attributes={"amount": 90})["state"] == state
    assert claim(agent, decision)["directive"] == "stop"
    assert standing(api) == (end, 0)


@pytest.mark.parametrize("outcome", ["success", "failure"])
def test_the_ordinary_report_cannot_settle_or_release_it(api, agent, outcome):
    decision = refund(agent, 100, managed=True)
    agent.refused(409, "POST", path(decision, "outcome"), {"outcome": outcome})
    claim(agent, decision)
    agent.refused(409, "POST", path(decision, "outcome"), {"outcome": outcome})
    assert standing(api) == (0, 100)


def test_a_person_can_resolve_one_whose_claimer_died(api, agent):
    decision = refund(agent, 100, managed=True)
    claim(agent, decision)
    api.post(path(decision, "resolution"), outcome="failure", reason="The worker crashed first")
    assert standing(api) == (0, 0)
