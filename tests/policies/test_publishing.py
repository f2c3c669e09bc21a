import pytest

from apps.counters.models import RollingTotal
from apps.policies import services
from apps.policies.models import Decision
from tests.api import Api
from tests.policies.calls import (
    REFUNDS,
    draft,
    path,
    publish,
    refund,
    refund_request,
    refunds,
    report,
    standing,
    values,
)


def test_a_draft_does_nothing_until_it_is_published(api):
    saved = api.expect(201, "PUT", "/policies/refunds", REFUNDS)
    assert (saved["version"], saved["restarts"], saved["draft"]) == (None, [], REFUNDS)
    assert refund(api, 300_000)["result"] == "allow"
    assert [api.post("/policies/refunds/publish")["version"] for _ in range(2)] == [1, 1]
    api.expect(200, "PUT", "/policies/refunds", refunds(rules=[]))
    assert refund(api, 300_000)["result"] == "block"


def test_versions_and_decisions_keep_what_they_were_made_on(api, agent):
    earlier = refund(agent, 10)
    publish(api, refunds(rules=[], name="Lenient"))
    assert refund(agent, 300_000)["policies"]["refunds"]["version"] == 2
    assert report(agent, earlier)["policies"] == earlier["policies"]
    second, first = api.results("/policies/refunds/versions")
    assert (first["policy"], first["published_by"], second["version"]) == (REFUNDS, "test key", 2)


@pytest.mark.parametrize(
    "changed",
    [
        refunds(mode="monitor"),
        refunds(rules=[], default="block", name="Other"),
        refunds(actions=["refund.*", "credit.*"]),
        refunds({"filter": "attributes.currency=='GBP' // sterling"}),
    ],
)
def test_other_changes_keep_the_counts(api, agent, changed):
    report(agent, refund(agent, 10))
    refund(agent, 5)
    assert draft(api, changed)["restarts"] == []
    api.post("/policies/refunds/publish")
    assert standing(api) == (10, 5)


@pytest.mark.parametrize(
    ("change", "because"),
    [
        ({"measure": "count", "field": None}, "Its measure and field changed."),
        ({"field": "customer"}, "Its field changed."),
        ({"unit": "GBP"}, "Its unit changed."),
        ({"group_by": []}, "Its grouping changed."),
        ({"filter": None}, "Its filter changed."),
        ({"window_seconds": 3600}, "Its window changed."),
        ({"actions": None}, "Its contributing actions changed."),
        ({"name": "paid"}, "It was renamed from refunded."),
    ],
)
def test_a_changed_counter_restarts_once_that_is_confirmed(api, agent, change, because):
    name = change.get("name", "refunded")
    report(agent, refund(agent, 10, 7))
    open_hold = refund(agent, 5, 7)
    assert draft(api, refunds(change, rules=[]))["restarts"] == [{"counter": name, "because": because}]
    assert because in api.refused(409, "POST", "/policies/refunds/publish")["detail"]
    assert standing(api, 7) == (10, 5)
    api.post("/policies/refunds/publish", confirm_restart=True)
    assert report(agent, open_hold)["state"] == "settled"
    assert values(refund(agent, 1, 7), counter=name)["current"] == 0


def test_the_policys_actions_restart_a_counter_that_follows_them(api):
    publish(api, refunds({"actions": None}))
    (restart,) = draft(api, refunds({"actions": None}, actions=["refund.create"]))["restarts"]
    assert restart["because"] == "Its contributing actions changed."


def test_removing_a_counter_needs_confirming_and_changing_back_brings_nothing_back(api, agent):
    hold = refund(agent, 10)
    draft(api, refunds(counters=[], rules=[]))
    api.refused(409, "POST", "/policies/refunds/publish")
    api.post("/policies/refunds/publish", confirm_restart=True)
    publish(api)
    report(agent, hold, "failure")
    assert standing(api) == (0, 0)


def test_publishing_can_insist_on_the_draft_that_was_reviewed(api):
    seen = draft(api, REFUNDS)["revision"]
    draft(api, refunds(rules=[]))
    assert api.refused(409, "POST", "/policies/refunds/publish", {"revision": seen})["code"] == "stale"


def test_deleting_keeps_decisions_and_frees_the_slug(api, agent):
    hold = refund(agent, 10)
    api.delete("/policies/refunds")
    api.refused(404, "GET", "/policies/refunds")
    assert refund(agent, 300_000)["result"] == "allow"
    assert publish(api)["version"] == 2
    assert report(agent, hold)["policies"] == agent.get(path(hold))["policies"] == hold["policies"]
    assert standing(api) == (0, 0)


def test_a_test_runs_the_draft_on_supplied_values_and_records_nothing(api, agent):
    refund(agent, 40_000)
    draft(api, refunds(rules=[{"name": "low", "when": "counters.refunded.projected > 100", "effect": "block"}]))
    before = list(RollingTotal.objects.values()), Decision.objects.count()

    def tried(**counters):
        return api.post("/policies/refunds/test", **refund_request(10), counters=counters)

    assert tried()["result"] == "allow"
    blocked = tried(refunded={"settled": 80, "held": 11})
    assert (blocked["result"], blocked["directive"], values(blocked)["projected"]) == ("block", "stop", 101)
    typo = {**refund_request(10), "counters": {"refund": {}}}
    assert api.refused(400, "POST", "/policies/refunds/test", typo)["attr"] == "counters.refund"
    assert (list(RollingTotal.objects.values()), Decision.objects.count()) == before


@pytest.mark.parametrize(
    ("policy", "attr", "cause"),
    [
        (refunds(actions=[]), "actions", "length >= 1"),
        (refunds(actions=[" "]), "actions", "blank"),
        (refunds(mode="audit"), "mode", "audit"),
        (refunds(rule=[]), "rule", "no such field"),
        (refunds({"groupby": ["a"]}), "counters.0.groupby", "no such field"),
        (refunds({"window_seconds": 0}), "counters.0.window_seconds", ">= 1"),
        (refunds({"window_seconds": 366 * 86400 + 1}), "counters.0.window_seconds", "<= 31622400"),
        (refunds({"field": None}), "counters.0.field", "attribute to add up"),
        (refunds({"measure": "count"}), "counters.0.field", "Only a sum"),
        (refunds({"group_by": ["a..b"]}), "counters.0.group_by", "not a path"),
        (refunds({"name": "two words"}), "counters.0.name", "letters"),
        (refunds({"filter": "counters.refunded.held > 0"}), "counters.0.filter", "not counters"),
        (refunds(counters=REFUNDS["counters"] * 2), "counters.1.name", "Another counter"),
        (refunds(rules=REFUNDS["rules"] * 2), "rules.2.name", "Another rule"),
        (refunds(counters=[]), "rules.0.when", "no counter 'refunded'"),
        (refunds(name="a\0b"), "name", "one line"),
    ],
)
def test_a_malformed_policy_is_refused_with_the_place_and_the_cause(api, policy, attr, cause):
    error = api.refused(400, "PUT", "/policies/refunds", policy)
    assert error["attr"] == attr
    assert cause in error["detail"]
    assert api.results("/policies") == []


def test_a_workspace_has_a_bound_on_policies_and_on_counters_in_force(api, monkeypatch):
    monkeypatch.setattr(services, "MOST_POLICIES", 2)
    monkeypatch.setattr(services, "MOST_COUNTERS_IN_FORCE", 1)
    publish(api)
    draft(api, REFUNDS, "second")
    assert "at most 2 policies" in api.refused(400, "PUT", "/policies/third", REFUNDS)["detail"]
    assert "at most 1 counters" in api.refused(400, "POST", "/policies/second/publish")["detail"]
    assert publish(api, refunds(mode="monitor"))["version"] == 2


def test_changes_are_audited(api):
    publish(api)
    publish(api, refunds(mode="monitor"))
    api.delete("/policies/refunds")
    entries = api.results("/audit?entity_type=policy")
    assert [entry["action"] for entry in entries] == ["removed", "changed", "changed", "changed", "created"]
    assert [entries[1][side]["published"]["mode"] for side in ("before", "after")] == ["enforce", "monitor"]
    assert {entry["actor"] for entry in entries} == {"test key"}


def test_auditors_read_and_services_do_neither(agent, workspace):
    auditor = Api.of(workspace, "Auditors", name="auditor")
    assert auditor.get("/policies/refunds")["published"] == REFUNDS
    agent.refused(403, "GET", "/policies")
    agent.refused(403, "POST", "/policies/refunds/test", refund_request(1))
    for caller in (agent, auditor):
        caller.refused(403, "PUT", "/policies/refunds", REFUNDS)
        caller.refused(403, "POST", "/policies/refunds/publish")
        caller.refused(403, "DELETE", "/policies/refunds")
