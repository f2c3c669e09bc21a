import pytest

from tests.policies.calls import (
    answer,
    decide,
    one_rule,
    path,
    publish,
    refund,
    refund_request,
    refunds,
    report,
    standing,
)


def test_the_first_matching_rule_decides_and_explains_itself(agent):
    assert refund(agent, 50_000)["result"] == "allow"
    large = refund(agent, 150_000)
    assert (large["result"], large["directive"], large["state"]) == ("require_approval", "wait", "awaiting_approval")
    blocked = refund(agent, 60_000)
    assert (blocked["result"], blocked["directive"], blocked["state"]) == ("block", "stop", "blocked")
    assert blocked["policies"]["refunds"]["rule"] == "daily-cap"
    assert blocked["message"] == (
        "Blocked. Rule daily-cap of policy Refunds matched. Counter refunded is at 200,000 GBP pence"
        " over 24 hours for customer c1, and this asks for 60,000 more."
    )


def test_the_default_decides_when_no_rule_matches(api):
    publish(api, one_rule("action == 'read'", "allow", default="block"))
    assert [decide(api, action)["result"] for action in ("read", "write")] == ["allow", "block"]


def test_an_action_that_no_policy_covers_is_allowed(agent):
    decision = decide(agent, "refunds")
    assert (decision["result"], decision["policies"]) == ("allow", {})


@pytest.mark.parametrize(
    ("pattern", "action", "covered"),
    [("a.*.c", "a.b.b.c", True), ("a*a", "a", False), ("*.b*", "a.b", True), ("a[b]", "ab", False), ("a?", "a?", True)],
)
def test_only_a_star_is_special_in_an_action(api, pattern, action, covered):
    publish(api, one_rule("true", actions=[pattern]))
    assert (decide(api, action)["result"] == "block") == covered


@pytest.mark.parametrize(
    ("effects", "result"),
    [(("allow", "require_approval"), "require_approval"), (("block", "require_approval", "allow"), "block")],
)
def test_the_strictest_policy_wins(api, effects, result):
    for number, effect in enumerate(effects):
        publish(api, one_rule("true", effect), f"p{number}")
    assert decide(api)["result"] == result


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ('"currency": "GBP", "customer": 1', "attributes.amount is missing"),
        ('"currency": "GBP", "amount": 1', "attributes.customer is missing"),
        ('"currency": "GBP", "amount": 1, "customer": null', "attributes.customer is missing"),
        ('"currency": "GBP", "amount": 1, "customer": [1]', "attributes.customer is a list"),
        ('"currency": "GBP", "amount": 1, "customer": 1e999999999', "attributes.customer has more than 100 digits"),
        ('"customer": 1, "amount": 1', "the attribute 'currency' is missing"),
        *(
            (f'"currency": "GBP", "customer": 1, "amount": {amount}', f"attributes.amount {cause}")
            for amount, cause in {
                "-1": "is negative",
                "1.5": "is not a whole number",
                "9007199254740990.5": "is not a whole number",
                "9007199254740992": "is above 9,007,199,254,740,991",
                "1e99999999999999999999": "has more than 100 digits",
                '"5"': "is text",
                "true": "is true",
            }.items()
        ),
    ],
)
def test_a_policy_that_cannot_be_evaluated_blocks_and_names_the_cause(agent, attributes, cause):
    body = f'{{"action": "refund.create", "attributes": {{{attributes}}}}}'.encode()
    response = agent.request("POST", "/decisions", body)
    assert (response.status_code, response.json()["result"]) == (201, "block")
    assert f"Policy Refunds cannot be evaluated: {cause}" in response.json()["message"]


def test_a_whole_amount_may_be_written_as_a_decimal(api, agent):
    refund(agent, 100.0)
    assert standing(api) == (0, 100)


def test_monitor_mode_records_its_verdict_and_holds_for_all_but_block(api, agent):
    publish(api, refunds(mode="monitor"))
    large, over = refund(agent, 150_000), refund(agent, 60_000)
    assert [(d["result"], d["policies"]["refunds"]["verdict"]) for d in (large, over)] == [
        ("allow", "require_approval"),
        ("allow", "block"),
    ]
    assert over["message"] == "Allowed. In monitor mode, policy Refunds would have blocked this."
    assert [d["id"] for d in api.results("/decisions?policy=refunds&verdict=block")] == [over["id"]]
    assert standing(api) == (0, 150_000)
    assert report(agent, over)["unauthorized"] is False
    assert standing(api) == (60_000, 150_000)
    assert decide(agent, "refund.create")["result"] == "allow"


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
def test_a_blocked_request_holds_nothing_anywhere(api, mode):
    publish(api, refunds(mode=mode))
    publish(api, one_rule("true", actions=["refund.create"]), "freeze")
    assert refund(api, 10)["policies"]["refunds"]["verdict"] == "allow"
    assert standing(api) == (0, 0)


def test_ten_requests_for_the_last_room_let_one_through(api, agent):
    first = refund(agent, 150_000)
    answer(api, first)
    report(agent, first)
    results = agent.batch(*[{"op": "decide", **refund_request(30_000)}] * 10)
    assert [result["body"]["result"] for result in results] == ["allow"] + ["block"] * 9


def test_an_id_may_come_again_only_with_the_same_content(api, agent):
    first = refund(agent, 10, id="r1")
    reordered = {"currency": "GBP", "customer": "c1", "amount": 10}
    assert agent.post("/decisions", id="r1", action="refund.create", attributes=reordered) == first
    for other in (refund_request(11), refund_request(10, managed=True), refund_request(10, action="refund.other")):
        assert agent.refused(409, "POST", "/decisions", {**other, "id": "r1"})["attr"] == "id"
    assert standing(api) == (0, 10)


@pytest.mark.parametrize("padding", [0, 500_000])
def test_attributes_come_back_as_sent(api, padding):
    sent = b'{"z": 1.10, "a": "\\u0000%s", "big": 1e999, "\xc3\xa9": [ ]}' % (b"x" * padding)
    body = b'{"id": "d", "action": "a", "attributes": %s}' % sent
    for method, where, content in [
        ("POST", "/decisions", body),
        ("POST", "/decisions", body),
        ("GET", "/decisions/d", None),
        ("POST", "/decisions/d/outcome", {"outcome": "success"}),
    ]:
        assert sent in api.request(method, where, content).content
    assert (sent in api.request("GET", "/decisions").content) == (not padding)


@pytest.mark.parametrize(
    ("status", "attr", "body"),
    [
        (400, "action", {}),
        (400, "action", {"action": "refund.create "}),
        (400, "attributes", {"action": "a", "attributes": [1]}),
        (400, "atributes", {"action": "a", "atributes": {}}),
        (400, "expires_in_seconds", {"action": "a", "expires_in_seconds": 5}),
        (400, "attributes", b'{"action": "a", "attributes": {"a": %s%s}}' % (b"[" * 64, b"]" * 64)),
        (413, "attributes", {"action": "a", "attributes": {"a": "x" * 2**20}}),
    ],
    ids=range(7),
)
def test_a_bad_request_is_refused(api, status, attr, body):
    assert api.refused(status, "POST", "/decisions", body)["attr"] == attr
    assert api.results("/decisions") == []


def test_a_batch_mixes_runs_and_decisions_and_goes_on_after_a_refusal(api, agent):
    results = agent.batch(
        {"op": "start", "workflow": "core/review"},
        {"op": "outcome", "decision": "d", "outcome": "success"},
        {"op": "decide", **refund_request(10, id="d")},
        {"op": "decide", "action": "a", "attributes": 1},
        {"op": "outcome", "decision": "d", "outcome": "success", "attributes": {"amount": 8}},
        {"op": "outcome", "decision": "d", "outcome": "failure"},
    )
    assert [result["status"] for result in results] == [201, 404, 201, 400, 200, 409]
    assert results[2]["body"]["state"] == "pending"
    assert results[4]["body"] == agent.get(path({"id": "d"}))
    assert standing(api) == (8, 0)
