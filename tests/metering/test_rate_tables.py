"""From the tables in an answer's `room`, a client gets the cost that the server does."""

import itertools
from decimal import Decimal

import pytest
from runcap_client.outage_limits.reports import usage_in
from runcap_metering.rate_tables import cost_of, cost_of_total, rates_of_call

MODELS = ["claude-opus-4-8", "claude-sonnet-4-5", "gpt-5.4", "gemini-3-pro-image-preview", "no-such-model"]
FOR_AN_HOUR = {"cache_creation_input_tokens": 9000, "cache_creation": {"ephemeral_1h_input_tokens": 7001}}
IMAGE = {"candidatesTokenCount": 1200, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1120}]}
REPORTS = [
    {"tokens": 0},
    {"tokens": 300_001},
    {"input_tokens": 12_345, "output_tokens": 678, "cache_read_tokens": 9000, "cache_write_tokens": 1001},
    {"input_tokens": 300_001, "output_tokens": 678, "cache_read_tokens": 9000},
    {"input_tokens": 1000, "output_tokens": 100, "service_tier": "priority"},
    {"input_tokens": 1000, "output_tokens": 100, "batch": True},
    {"format": "anthropic", "usage": {"input_tokens": 5, "output_tokens": 7, "inference_geo": "us"} | FOR_AN_HOUR},
    {"format": "anthropic", "usage": {"input_tokens": 5, "server_tool_use": {"web_search_requests": 3}}},
    {"format": "gemini", "usage": IMAGE},
]
CALLS = [
    {"estimated_tokens": 300_001},
    {"input_tokens": 1000, "output_tokens": 500, "tool_calls": 2},
    {"input_tokens": 300_001, "output_tokens": 500, "service_tier": "auto", "inference_geo": "auto"},
]


@pytest.fixture(params=["list prices", "own prices"])
def limit(api, request):
    if request.param == "own prices":
        api.create("/models", slug="ours", matches=MODELS[:4])
        api.create("/prices", model="ours", input="2", output="10", cache_read="0.2", cache_write="2.5")
    return api.limit("100000", "cost")


def nano_dollars(amount):
    return Decimal(amount) * 10**9


def test_reports_cost_the_same(api, limit):
    run = api.start()
    reports = [report | {"model": model} for model, report in itertools.product(MODELS, REPORTS)]
    answers = [
        r["body"] for r in api.batch(*({"op": "usage", "run": run["id"], "with_room": True} | r for r in reports))
    ]
    for report, before, answer in zip(reports, [run, *answers], answers, strict=False):
        prices = answer["room"]["models"][report["model"]]["prices"]
        cost = sum(cost_of(part, prices) for part in usage_in(report).parts)
        assert cost == nano_dollars(answer["cost"]) - nano_dollars(before["cost"]), report
        assert answer["room"]["limits"][0]["used"] == nano_dollars(answer["cost"])


def test_reservations_hold_the_same(api, limit):
    run, reserved = api.start(), 0
    for model, call in itertools.product(MODELS, CALLS):
        answer = api.post(f"/runs/{run['id']}/calls", model=model, with_room=True, **call)
        prices = answer["room"]["models"][model]["prices"]
        if tokens := call.get("estimated_tokens"):
            reserved += cost_of_total(tokens, tokens, prices)
        else:
            reserved += rates_of_call(call["input_tokens"], call.get("tool_calls", 0), prices).cost(500)
        assert reserved == nano_dollars(api.standing(limit)["reserved"]), (model, call)


def test_only_a_caller_that_asks_gets_room_and_only_for_limits_that_it_can_hold(api):
    tokens = api.limit(100)
    api.limit(5, "parallel", "core")
    api.limit(5, "executions", "core", mode="monitor")
    assert "room" not in api.start()
    assert [limit["id"] for limit in api.start(with_room=True)["room"]["limits"]] == [tokens["id"]]
    api.workflow("core/watch", supervisor=True)
    assert api.start("core/watch", with_room=True)["room"] == {"limits": [], "models": {}}
