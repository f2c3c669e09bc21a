import json
import random
from itertools import product

import pytest

from apps.policies import lint
from apps.policies.attributes import Attributes
from apps.policies.conditions import logic
from apps.policies.definitions import checked, definition_from
from apps.policies.lint import warnings_for
from apps.policies.rules import CompiledPolicy, cases_for, rule_on
from tests.policies.calls import REFUNDS, draft, refunds

SUM = {"name": "c", "measure": "sum", "field": "amount", "window_seconds": 60}


def policy_of(conditions, actions=("pay.*",)):
    rules = [{"name": f"r{n}", "when": when, "effect": "block"} for n, when in enumerate(conditions)]
    return checked(definition_from({"actions": actions, "counters": [SUM], "rules": rules}))


def never_firing(policy):
    return [int(warning.attr.split(".")[1]) for warning in warnings_for(policy)]


def test_a_block_behind_a_lower_approval_is_warned_of(api):
    rules = [
        {"name": "ask", "when": "attributes.amount > 500", "effect": "require_approval"},
        {"name": "never", "when": "attributes.amount > 2000", "effect": "block"},
    ]
    (warning,) = draft(api, refunds(rules=rules))["warnings"]
    assert warning == {
        "attr": "rules.1.when",
        "detail": "Rule never can never fire: rule ask comes first, and matches every request that it would. "
        "Move it above ask.",
    }
    assert api.post("/policies/refunds/publish")["warnings"] == [warning]
    assert draft(api, refunds(rules=rules[::-1]))["warnings"] == draft(api, REFUNDS)["warnings"] == []


def test_two_actions_in_one_item_are_warned_of(api):
    (warning,) = draft(api, refunds(actions=["refund.create refund.void", "send email"]))["warnings"]
    assert (warning["attr"], "covers neither" in warning["detail"]) == ("actions", True)


@pytest.mark.parametrize(
    ("conditions", "is_warned"),
    [
        (["true", "A.a > 1"], True),
        (["A.a > 500", "2000 < A.a && A.b == 'x'"], True),
        (["A.a > 500", "A.a >= 500"], False),
        (["A.a > 500 && A.b == 'x'", "A.a > 2000"], False),
        (["A.a > 500", "A.b > 2000"], False),
        (["A.a > 500", "A.a <= 500", "A.a > 0.5"], True),
        (["A.a >= 1", "A.a <= 0", "A.a > 0"], False),
        (["A.a > 5 && A.a < 3"], True),
        (["A.a in [42, '42'] || A.b", "A.a == '42'"], True),
        (["!(A.a in [42, '42'])", "A.a == 7"], True),
        (["A.a == 1", "A.a == true"], False),
        (["A.a.startsWith('/etc')", "A.a.startsWith('/etc/ssh') || A.a == '/etcetera'"], True),
        (["A.a.startsWith('/etc/ssh')", "A.a.startsWith('/etc')"], False),
        (["A.a.matches('x')", "A.b && A.a.matches( 'x' )"], True),
        (["has(A.a)", "!has(A.a)", "A.b"], True),
        (["A.b ? A.a > 1 : false || true", "A.a > 5"], False),
        (["counters.c.projected > 500", "counters.c.delta > 2000"], True),
        (["counters.c.delta > 500", "counters.c.projected > 2000"], False),
        (["A.amount > 500", "counters['c'].delta >= 501"], True),
        (["counters.c.held < 0"], True),
        (["action == 'refund.create'"], True),
        (["action == 'pay.out'", "action.startsWith('pay.')"], False),
        (["A.a in []", "A.a in A.b", "A.a > 1"], False),
        ([f"A.a{n} > 1 && A.b{n} > 1" for n in range(50)], False),
    ],
    ids=range(24),
)
def test_which_last_rules_can_never_fire(conditions, is_warned):
    policy = policy_of([when.replace("A.", "attributes.") for when in conditions])
    assert never_firing(policy) == [len(conditions) - 1] * is_warned


def test_no_rule_that_fires_is_ever_warned_of():
    chance = random.Random(7)

    def condition(depth):
        if depth and chance.random() < 0.6:
            shape = chance.choice(["{} && {}", "{} || {}", "!({})", "({})", "({}) == ({})"])
            return shape.format(condition(depth - 1), condition(depth - 1))
        subject = chance.choice(["attributes.a", "attributes.amount", "counters.c.projected", "counters.c.held"])
        tests = [
            "{} > 1",
            "{} <= 2",
            "2 > {}",
            "{} >= 1.5",
            "{} != 1",
            "{} in [0, 3]",
            "{} + 1 > 2",
            "has(attributes.a)",
        ]
        return chance.choice([*tests, "attributes.a == 'x'", "!attributes.a == false"]).format(subject)

    warned = 0
    for _ in range(150):
        policy = policy_of([condition(2) for _ in range(4)])
        compiled, fired = CompiledPolicy(0, "p", 1, policy, {"c": 0}), set()
        for a, amount, held in product([None, "x", True, 0, 1, 1.2, 1.5, 2, 3], range(4), range(4)):
            given = Attributes(json.dumps({"amount": amount} | ({} if a is None else {"a": a})).encode())
            (case,) = cases_for([compiled], "pay.out", given)
            fired.add(rule_on(case, "pay.out", given, lambda _, held=held: (0, held)).verdict.rule)
        never = {f"r{index}" for index in never_firing(policy)}
        assert not never & fired, policy.rules
        warned += len(never)
    assert warned > 50


def test_a_large_policy_gets_little_work_and_only_once(monkeypatch):
    large = [" || ".join(f"attributes.a > {rule * 50 + n}.5" for n in range(38)) for rule in range(48)]
    policy, tried, passes = policy_of(["attributes.b > 1", "attributes.b > 2", *large]), [], logic.Test.passes
    monkeypatch.setattr(logic.Test, "passes", lambda *arguments: tried.append(1) or passes(*arguments))
    assert never_firing(policy)[0] == 1
    assert 0 < len(tried) <= 50_000
    monkeypatch.delattr(lint, "_rules_that_never_fire")
    assert never_firing(definition_from(policy))[0] == 1


def test_fifty_ordinary_rules_are_checked_to_the_last():
    conditions = [f"attributes.region == 'r{n}' && attributes.amount > {n}" for n in range(49)]
    assert never_firing(policy_of([*conditions, conditions[3]])) == [49]
