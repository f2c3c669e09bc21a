"""Decisions through two real servers on one database."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.policies.calls import decide, one_rule, path, publish, refund, refunds, report, standing
from tests.processes import eventually
from tests.threads import at_once

CAP_ONLY = refunds(rules=refunds()["rules"][:1])


def test_of_ten_requests_for_the_last_room_exactly_one_is_allowed(apis):
    publish(apis[0], CAP_ONLY)
    for customer in range(5):
        report(apis[1], refund(apis[0], 150_000, customer))
        results = at_once(apis, 10, lambda api, _, customer=customer: refund(api, 30_000, customer)["result"])
        assert Counter(results) == {"allow": 1, "block": 9}


def test_a_burst_with_outcomes_never_takes_a_counter_past_its_rule(apis):
    publish(apis[0], CAP_ONLY)

    def spend(api, n):
        decision = refund(api, 4000)
        outcome = "failure" if n % 4 == 0 else "success"
        if decision["result"] == "allow":
            report(api, decision, outcome)
        return 4000 * (decision["result"] == "allow" and outcome == "success")

    spent = sum(at_once(apis, 200, spend))
    assert 100_000 <= spent <= 200_000
    assert standing(apis[1]) == (spent, 0)


def test_one_id_sent_many_times_at_once_counts_once(apis):
    publish(apis[0])
    body = {"id": "d", "action": "refund.create", "attributes": {"amount": 7, "customer": "c1", "currency": "GBP"}}
    statuses = at_once(apis, 30, lambda api, _: api.request("POST", "/decisions", body).status_code)
    assert Counter(statuses) == {201: 1, 200: 29}
    at_once(apis, 30, lambda api, _: report(api, body))
    assert standing(apis[0]) == (7, 0)


def test_exactly_one_of_many_claimers_wins(apis):
    publish(apis[0])
    for _ in range(3):
        url = path(refund(apis[0], 100, managed=True), "claim")
        statuses = at_once(
            apis, 50, lambda api, n, url=url: api.request("POST", url, {"claim_id": f"c{n}"}).status_code
        )
        assert Counter(statuses) == {200: 1, 409: 49}


def test_a_version_published_through_one_process_decides_the_next_request_in_another(apis):
    for effect in ("block", "allow", "require_approval"):
        publish(apis[0], one_rule("true", effect))
        assert decide(apis[1])["result"] == effect


def test_a_caller_that_waits_hears_the_answer_given_through_another_process(apis):
    publish(apis[0])
    decision = refund(apis[0], 60_000)
    assert apis[0].get(f"{path(decision)}?wait=0.2")["directive"] == "wait"
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(apis[0].get, f"{path(decision)}?wait=30")
        eventually(waiting.running)
        apis[1].post(path(decision, "approval"), approve=False)
        assert waiting.result(20)["state"] == "rejected"


def test_the_longest_and_deepest_conditions_fit_a_web_threads_stack(apis):
    deepest = {}
    for _ in range(62):
        deepest = {"a": deepest}
    for source in (
        "1" + "*1" * 497 + " > 0",
        "!" * 996 + "true",
        "attributes" + "[0]" * 320 + " || true",
        "attributes" + ".a" * 490 + " || true",
        "false ? false : " * 60 + "true",
        "[" * 16 + "attributes" + "]" * 16 + " != []",
    ):
        publish(apis[0], one_rule(source, "allow", default="block"))
        assert [decide(api, attributes=deepest)["result"] for api in apis] == ["allow", "allow"]
