"""Conditions run in native code. These check what is refused, what is bounded, and that nothing fails open."""

import json
import random

import pytest

from apps.policies.attributes import Attributes, CannotEvaluate
from apps.policies.conditions import library
from apps.policies.conditions.condition import holds
from apps.policies.conditions.cost import Allowance
from apps.policies.definitions import condition_problem
from tests.policies.calls import decide, one_rule, publish


def evaluate(source, attributes):
    assert condition_problem(source, []) is None
    return holds(source, "act", Attributes(json.dumps(attributes).encode()), {}, Allowance())


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("", "Write a condition"),
        ("attributes.a >", "At character 15: the condition ends too soon"),
        ("attributes.a = 1", "At character 14: write == in place of =."),
        ("true\n&& true AND false", "At character 14: write && in place of and."),
        ("action == 'é' or true", "At character 15: write || in place of or."),
        ("attributes.a > 50,000", "without separators"),
        ("action == \u201cx\u201d", "straight quotes"),
        ("action == 'x", "no closing quote"),
        ("amount > 5", "At character 1: there is nothing called amount. For an attribute write attributes.amount"),
        ("attributes.a == True", "write true in lower case"),
        (
            "1 < 2 && counters.refund.held > 1",
            "At character 10: this policy has no counter 'refund'. Did you mean refunded?",
        ),
        ("counters.refunded.total > 1", "no value 'total'; the values are settled, held, current, delta, projected"),
        ("counters['refunded']['total'] > 1", "no value 'total'"),
        ("counters.refunded > 1", "name a counter and a value"),
        ("counters[action].held > 1", "name a counter and a value"),
        ("counters.refunded.held", "must be true or false"),
        ("counters.refunded.held > '5'", "values of different types"),
        ("action.lowerAscii() == 'a'", "no function .lowerAscii()"),
        ("true || .attributes.a", "remove the dot"),
        ("attributes.a > 99999999999999999999", "invalid int literal"),
        ("true" + " " * 997, "at most 1,000 characters"),
        ("(" * 17 + "true" + ")" * 17, "nest at most 16 deep"),
        ("attributes.a.all(x, attributes.a.exists(y, x == y))", "At character 34: comprehensions cannot be nested"),
        ("attributes.a.all(x, ')' != r'\\' && x. // )\n all(y, true))", "cannot be nested"),
        ("size(['a']" + ".map(x, x + x)" * 60 + ") > 0", "map() once"),
        ("attributes.a.all(attributes, true)", "new name for the item"),
        ("attributes.a.all(x, true) && x", "nothing called x"),
        ("action.matches(attributes.pattern)", "written out"),
        ("action.matches('a' + attributes.pattern)", "written out"),
        ("matches(action, attributes.pattern)", "after its value"),
        ("timestamp(attributes.a).getHours('London') > 9", "At character 34: 'London' is not a time zone"),
        ("timestamp(attributes.a) > timestamp('2027-01-01')", "write a time in full"),
        ("duration(attributes.a) > duration('1d')", "'1d' is not a duration"),
        ("duration(attributes.a) > duration('1h 30m')", "'1h 30m' is not a duration"),
        ("size(1) > 0", "values of different types"),
        ("standard_size(action) > 0", "no function standard_size()"),
        ("action.matches('(')", "not valid: unclosed group"),
        ("action.matches('(a{1000}){1000}')", "too costly"),
        ("action.matches(r'\\w{200}')", "too costly"),
        ("action.matches('(?x)(a{99}) {99}')", "x flag"),
        ("[" + "1," * 200 + "1].all(x, action.matches(r'\\w{20}'))", "too much work"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_refused_on_saving(source, problem):
    assert problem in condition_problem(source, ["refunded"])


@pytest.mark.parametrize(
    ("source", "attributes"),
    [
        ("has(attributes.a) && !has(attributes.a.c) && !has(attributes.b)", {"a": {"b": None}}),
        ("attributes['x-y'].z == 1 && 'x-y' in attributes", {"x-y": {"z": 1}}),
        ("attributes.a > 1.5 && attributes.b > 1", {"a": 2, "b": 10**30}),
        ("attributes.paths.exists(p, p.startsWith('/etc'))", {"paths": ["/usr/lib/x"] * 5000 + ["/etc/hosts"]}),
        ("attributes.a.filter(x, x > 1).map(x, x * 2).all(x, x > 3)", {"a": list(range(200))}),
        ("attributes.to.all(t, t.matches('^[a-z.]+@example[.]com$'))", {"to": ["a.b@example.com"] * 100}),
        (
            "attributes.id.matches('^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')",
            {"id": "0" * 8 + "-0000" * 4 + "0" * 8},
        ),
        (r"attributes.sql.matches(r'(?i)\bdrop\s+table\s+\w+')", {"sql": "select 1; " * 5000 + "DROP TABLE users"}),
        ("attributes.body.contains('secret')", {"body": "x" * 1_000_000 + "secret"}),
        ("attributes.a.n == 1", {"a": {"n": 1, "unread": [{}] * 250_000}}),
        ("timestamp(attributes.at).getHours() == 9", {"at": "2027-01-01T09:00:00Z"}),
        ("action == 'a.all(x, b.all(y' || true // .all(", {}),
    ],
    ids=range(12),
)
def test_what_people_really_write_is_within_the_bounds(source, attributes):
    assert evaluate(source, attributes) is True


@pytest.mark.parametrize(
    "source",
    [
        "size('éé') == 2 && 'a\U0001f600'.size() == 2 && size(bytes('éé')) == 4 && size([[1, 2]]) + size({1: 2}) == 2",
        "attributes.size.all(size, size(size) == 1) && 'size(' == 'siz' + 'e('",
        "AT.getHours() == 23 && AT.getMinutes() == 0 && AT.getSeconds() == 15 && AT.getMilliseconds() == 250",
        "AT.getFullYear() == 2027 && AT.getMonth() == 5 && AT.getDate() == 30 && AT.getDayOfMonth() == 29",
        "AT.getDayOfWeek() == 3 && AT.getDayOfYear() == 180",
        "AT.getHours('Europe/London') == 0 && AT.getDate('Europe/London') == 1 && AT.getHours('UTC') == 23",
        "AT.getHours('-08:00') == 15 && AT.getMinutes('+05:45') == 45 && AT.getHours(attributes.zone) == 8",
        "string(AT) == '2027-06-30T23:00:15.25Z' && int(timestamp('1970-01-01T01:01:00+01:00')) == 60",
        "string(AT + duration('-15.25s')) == '2027-06-30T23:00:00Z'",
        "duration('1h30m').getHours() == 1 && duration('-90.5s').getSeconds() == -90",
        "duration('1.234s').getMilliseconds() == 234 && string(duration('1h30m')) == '5400s'",
        "string(true) == 'true' && string(2.50) == '2.5' && string(100.0) == '100' && string(7u) == '7'",
        "int('-12') == -12 && int(-1.9) == -1 && int(7u) == 7",
    ],
    ids=range(13),
)
def test_functions_answer_as_the_specification_says(source):
    attributes = {"at": "2027-07-01T04:30:15.250+05:30", "zone": "Asia/Tokyo", "size": ["é"]}
    assert evaluate(source.replace("AT", "timestamp(attributes.at)"), attributes) is True


def test_a_callers_unknown_time_zone_is_explained_and_not_logged(caplog):
    with pytest.raises(CannotEvaluate, match=r"^'Mars' is not a time zone, such as 'Europe/London' or '\+05:30'$"):
        evaluate("timestamp('2027-01-01T00:00:00Z').getHours(attributes.zone) == 1", {"zone": "Mars"})
    assert not caplog.records


MEGABYTE = "ab" * 500_000


@pytest.mark.parametrize(
    ("source", "attributes", "cause"),
    [
        ("attributes.a", {"a": "true"}, "neither true nor false"),
        ("attributes.a > 5", {"a": "9"}, "different types"),
        ("attributes.size != 5", {}, "'size' is missing"),
        ("attributes.a.b == 1", {"a": [1]}, "type"),
        ("attributes.a[3] == 1", {"a": []}, "out of bounds"),
        ("1 / attributes.a == 1", {"a": 0}, "division by zero"),
        ("attributes.a * attributes.a > 0", {"a": 2**62}, "overflow"),
        ("attributes.a > 0", {"a": 10**400}, "too large"),
        ("int(attributes.a) > 0", {"a": "\0" * 5000}, "int"),
        ("size(attributes.a.map(x, x)) > 0", {"a": [0] * 100_000}, "too much work"),
        ("size(attributes.a.filter(x, true)) > 0", {"a": [0] * 5000}, "too much work"),
        ("attributes.a.all(x, x in attributes.a)", {"a": list(range(50_000))}, "too much work"),
        ("size(attributes.a.map(x, attributes.s)) > 0", {"a": [0] * 500, "s": MEGABYTE}, "too much work"),
        ("size(" + " + ".join(["attributes.s"] * 60) + ") > 0", {"s": MEGABYTE}, "too much work"),
        ("[attributes.s].all(x, size(" + "+".join("x" * 100) + ") > 0)", {"s": MEGABYTE}, "too much work"),
        ("attributes.s.matches('[ab]*a[ab]{300}c')", {"s": MEGABYTE}, "too much work"),
        ("attributes.a.all(x, !x.matches(r'\\w{50}'))", {"a": ["a"] * 1000}, "too much work"),
        ("size(attributes) > 0", {"a": [{}] * 250_000}, "too much work"),
    ],
    ids=range(18),
)
def test_a_condition_that_cannot_be_evaluated_never_allows(api, source, attributes, cause):
    publish(api, one_rule(source, "allow"))
    decision = decide(api, attributes=attributes)
    assert decision["result"] == "block"
    assert cause in decision["message"]
    assert decision["message"].endswith("(rule only).")


def test_a_panic_is_a_failure_like_any_other():
    class PanicException(BaseException):
        pass

    class Program:
        def execute(self, variables):
            raise PanicException("attempt to negate with overflow")

    with pytest.raises(CannotEvaluate, match="overflow"):
        library.execute(Program(), {})


def test_a_monitoring_policy_cannot_use_up_the_work_of_one_that_enforces(api):
    rules = [{"name": f"r{n}", "when": "-1 in attributes.a", "effect": "block"} for n in range(50)]
    publish(api, {"actions": ["*"], "rules": rules, "mode": "monitor"}, "a-monitor")
    publish(api, {"actions": ["*"], "rules": rules[:1]}, "b-enforce")
    decision = decide(api, attributes={"a": [0] * 50_000})
    assert "too much work" in decision["policies"]["a-monitor"]["error"]
    assert decision["result"] == "allow"


def test_leaving_out_unread_attributes_changes_no_result():
    chance = random.Random(4)

    def value(depth):
        if depth and chance.random() < 0.7:
            return {key: value(depth - 1) for key in "ab" if chance.random() < 0.8}
        return chance.choice([1, 2, "a", None, [1], {}])

    def test():
        path = "attributes" + "".join(
            chance.choice([".a", ".b", "['a']", '["b"]']) for _ in range(chance.randint(0, 3))
        )
        return chance.choice(["{} == 1", "has({}.a)", "size({}) == 1", "'a' in {}", "{}.all(k, k == 'a')"]).format(path)

    def result(run, *arguments):
        try:
            return run(*arguments)
        except CannotEvaluate:
            return "failed"

    seen = set()
    for _ in range(1500):
        source, attributes = f"{test()} {chance.choice(['&&', '||', '=='])} ({test()})", {"a": value(2), "b": value(2)}
        whole = result(library.execute, library.parse(source), {"attributes": attributes})
        assert result(evaluate, source, attributes) == whole, (source, attributes)
        seen.add(whole)
    assert seen == {True, False, "failed"}


def test_any_text_is_either_refused_or_evaluated():
    chance = random.Random(5)
    pieces = [*"()[]{}.,?:!-+'\"\\\n1é`", "attributes", ".a", "action", ".all(x,", ".matches(", "r'", "b'", "'''", "//"]
    pieces += ["true", " in ", "&&", "has(", "x", "counters", "'a'", "==", "1.", "\U0001f600", "0x", ".map("]
    accepted = 0
    for _ in range(8000):
        source = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        if condition_problem(source, []) is None:
            accepted += 1
            try:
                assert isinstance(evaluate(source, {"a": [1]}), bool)
            except CannotEvaluate:
                continue
    assert accepted > 50


@pytest.mark.parametrize(
    ("source", "items"),
    [
        ("attributes.a.all(x, x.startsWith('/'))", 10_000),
        ("size(attributes.a.filter(x, x != '')) > 0", 1000),
        ("size(attributes.a.map(x, size(x))) > 0", 300),
        ("attributes.a.all(x, x.matches('^/[a-z/]+$'))", 300),
    ],
)
def test_the_sizes_that_the_manual_promises(source, items):
    assert evaluate(source, {"a": ["/usr/share/some/file"] * items}) is True


@pytest.mark.parametrize(("text", "seconds"), [("5min", 300), ("1h 30m", 3600), ("1e3s", 1000)])
def test_a_duration_that_can_no_longer_be_saved_keeps_its_meaning_in_a_stored_rule(text, seconds):
    source = f"duration('{text}') == duration('{seconds}s') && duration(attributes.a).getSeconds() == {seconds}"
    assert "is not a duration" in condition_problem(source, [])
    assert holds(source, "act", Attributes(json.dumps({"a": text}).encode()), {}, Allowance())
