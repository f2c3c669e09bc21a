from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.core.validation import LARGEST_AMOUNT
from tests.policies.calls import (
    decide,
    one_rule,
    publish,
    refund,
    refund_request,
    refunds,
    report,
    standing,
    values,
)

INSTANT = timedelta(microseconds=1)


def test_the_five_values(agent):
    report(agent, refund(agent, 300))
    refund(agent, 20)
    decision = refund(agent, 1)
    assert decision["policies"] == {
        "refunds": {
            "version": 1,
            "mode": "enforce",
            "verdict": "allow",
            "rule": None,
            "counters": {"refunded": {"settled": 300, "held": 20, "current": 320, "delta": 1, "projected": 321}},
        }
    }
    assert (decision["result"], decision["directive"], decision["state"]) == ("allow", "go", "pending")


def test_settled_is_dated_by_its_report_and_leaves_the_window_at_the_instant(agent, clock):
    decision = refund(agent, 100)
    clock.shift(timedelta(hours=5))
    report(agent, decision)
    report(agent, refund(agent, 5))
    clock.shift(INSTANT)
    report(agent, refund(agent, 7))
    clock.shift(timedelta(days=1) - 2 * INSTANT)
    assert values(refund(agent, 0))["settled"] == 112
    clock.shift(INSTANT)
    assert values(refund(agent, 0))["settled"] == 7
    clock.shift(INSTANT)
    assert values(refund(agent, 0))["settled"] == 0


def test_a_hold_does_not_age_out(api, agent, clock):
    refund(agent, 100)
    clock.shift(timedelta(days=400))
    assert standing(api) == (0, 100)


def test_a_clock_that_steps_back_loses_nothing(api, agent, clock):
    report(agent, refund(agent, 100))
    clock.shift(timedelta(seconds=-30))
    report(agent, refund(agent, 20))
    assert standing(api) == (120, 0)
    clock.shift(timedelta(days=1, seconds=29))
    assert standing(api) == (120, 0)


def test_what_is_not_counted_has_no_delta_and_holds_nothing(api, agent):
    filtered = decide(agent, "refund.create", {"customer": "c1", "currency": "USD", "amount": 999_999})
    other_action = decide(agent, "refund.cancel", {"customer": "c1"})
    for decision in (filtered, other_action):
        assert (decision["result"], values(decision)["delta"]) == ("allow", 0)
        report(agent, decision, attributes={"amount": 5})
    assert standing(api) == (0, 0)


def test_groups_are_apart_but_a_number_and_its_text_are_one(api, agent):
    for customer in (42, "42", 42.0, 43, "042"):
        refund(agent, 10, customer)
    assert [standing(api, customer)[1] for customer in (42, 43, "042")] == [30, 10, 10]


@pytest.mark.parametrize("customer", ["a\0b", "é" * 100_000, "", "'; DROP TABLE x; --"], ids=range(4))
def test_any_text_names_a_group(agent, customer):
    refund(agent, 10, customer)
    refund(agent, 1, customer + "x")
    blocked = refund(agent, 200_000, customer)
    assert (blocked["result"], values(blocked)["held"]) == ("block", 10)
    assert len(blocked["message"]) < 500


def test_dotted_paths_and_several_groupings(api):
    publish(api, refunds({"field": "order.total", "group_by": ["a.id", "b"], "filter": None}))

    def held(a, b):
        return values(decide(api, "refund.create", {"order": {"total": 5}, "a": {"id": a}, "b": b}))["held"]

    assert [held("x", "yz"), held("xy", "z"), held("x", "yz")] == [0, 0, 5]


def test_a_count_without_grouping_covers_the_workspace(api):
    counter = {"name": "all-deletions", "measure": "count", "window_seconds": 60}
    publish(api, one_rule("counters['all-deletions'].projected > 2", counters=[counter]))
    assert [decide(api, f"delete.{n}")["result"] for n in range(3)] == ["allow", "allow", "block"]


def test_a_counter_can_count_actions_that_the_rules_are_not_about(api):
    counter = {"name": "reads", "measure": "count", "actions": ["secret.read"], "window_seconds": 60}
    publish(api, one_rule("counters.reads.current > 0", actions=["email.send"], counters=[counter]))
    actions = ["email.send", "secret.read", "secret.read", "email.send"]
    assert [decide(api, action)["result"] for action in actions] == ["allow", "allow", "allow", "block"]


def test_sums_stay_exact_beyond_64_bits(api):
    publish(api, refunds(rules=[{"name": "never", "when": "counters.refunded.projected < 0", "effect": "block"}]))
    for start in range(0, 2100, 350):
        ids = [f"d{n}" for n in range(start, start + 350)]
        api.batch(
            *({"op": "decide", **refund_request(LARGEST_AMOUNT, id=id)} for id in ids),
            *({"op": "outcome", "decision": id, "outcome": "success"} for id in ids),
        )
    assert standing(api) == (2100 * LARGEST_AMOUNT, 0)
    assert refund(api, 1)["result"] == "allow"


def test_queries_do_not_grow_with_a_batch(agent):
    def queries(size):
        commands = [{"op": "decide", **refund_request(1, n, id=f"{size}-{n}")} for n in range(size)]
        commands += [{"op": "outcome", "decision": f"{size}-{n}", "outcome": "success"} for n in range(size)]
        with CaptureQueriesContext(connection) as captured:
            assert {result["status"] for result in agent.batch(*commands)} == {200, 201}
        return len(captured)

    queries(1)
    assert queries(2) == queries(200)
