"""Calls cost what their provider bills for them. Each amount is worked out from the published rates."""

import pytest

CLAUDE = {"input_tokens": 100_000, "output_tokens": 10_000}
CHAT = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
FOR_AN_HOUR = {"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
IMAGE = {"candidatesTokenCount": 1120, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1120}]}
OPUS, GEMINI = "claude-opus-4-8", "gemini-3-pro-image-preview"


@pytest.fixture
def bill(api):
    def bill(model, format, usage, **fields):
        run = api.start()
        api.post(f"/runs/{run['id']}/usage", model=model, format=format, usage=usage, **fields)
        return api.results(f"/runs/{run['id']}/usage")

    return bill


@pytest.mark.parametrize(
    ("model", "format", "usage", "fields", "cost"),
    [
        ("claude-opus-5[1m]", "anthropic", CLAUDE, {}, "0.75"),
        ("claude-opus-5-5", "anthropic", CLAUDE | {"speed": "fast", "service_tier": "standard"}, {}, "1.20"),
        ("claude-opus-5-5", "anthropic", CLAUDE | {"speed": "standard"}, {"service_tier": "fast"}, "0.60"),
        ("gpt-5.5", "openai", CHAT, {"service_tier": "priority"}, "2.00"),
        ("gpt-5.5", "openai", CHAT, {"service_tier": "default"}, "0.80"),
        ("gpt-5.5", "openai", CHAT, {"batch": True}, "0.40"),
        (OPUS, "anthropic", CLAUDE | {"service_tier": "batch"}, {}, "0.375"),
        (OPUS, "anthropic", CLAUDE | {"inference_geo": "us"}, {}, "0.825"),
        (OPUS, "anthropic", FOR_AN_HOUR, {}, "1.00"),
        (OPUS, "anthropic", CLAUDE | {"server_tool_use": {"web_search_requests": 3}}, {}, "0.78"),
        (GEMINI, "gemini", IMAGE, {}, "0.1344"),
        (
            GEMINI,
            "gemini",
            {"total_input_tokens": 0, "total_output_tokens": 1120}
            | {"output_tokens_by_modality": [{"modality": "image", "tokens": 1120}]},
            {},
            "0.1344",
        ),
        ("gpt-5.4", "openai", {"prompt_tokens": 300_000, "completion_tokens": 1000}, {}, "1.5225"),
        ("gpt-5.5", "openai", CHAT | {"tool_usage": {"web_search": {"num_requests": 2}}}, {}, "0.82"),
        (
            "gpt-6.2-sol",
            "openai",
            {"input_tokens": 100_000, "output_tokens": 0}
            | {
                "input_tokens_details": {
                    "cache_write_tokens": 100_000,
                    "cache_write_tokens_details": {"ttl_12h_tokens": 100_000},
                }
            },
            {},
            "0.40",
        ),
        (
            "gpt-realtime",
            "openai",
            {"input_tokens": 1000, "output_tokens": 0}
            | {
                "input_token_details": {
                    "audio_tokens": 1000,
                    "cached_tokens": 500,
                    "cached_tokens_details": {"audio_tokens": 500},
                }
            },
            {},
            "0.0162",
        ),
        ("whisper-1", "openai", {"type": "duration", "seconds": 600}, {}, "0.06"),
        *(
            (
                "openai/gpt-oss-120b",
                "openai",
                {"prompt_tokens": 10**6, "completion_tokens": 10**5},
                {"provider": groq},
                "0.401",
            )
            for groq in ("groq", "https://api.groq.com/openai/v1")
        ),
        ("gpt-5.5", "openai", CHAT, {"provider": "http://127.0.0.1:4000/v1"}, "0.80"),
    ],
)
def test_the_cost_is_the_bill(bill, model, format, usage, fields, cost):
    (entry,) = bill(model, format, usage, **fields)
    assert (entry["cost"], entry["cost_estimated"]) == (cost, None)


@pytest.mark.parametrize(
    ("model", "usage", "fields"),
    [
        ("gpt-5.5", CHAT, {"service_tier": "scale"}),
        ("gpt-5.5", CHAT, {"service_tier": "priority", "provider": "azure"}),
        ("gpt-5.5", CHAT, {"provider": "groq"}),
        ("gpt-5.5", CHAT | {"tool_usage": {"code_interpreter": {"num_requests": 1}}}, {}),
    ],
)
def test_what_the_list_has_no_price_for_is_marked(bill, model, usage, fields):
    (entry,) = bill(model, "openai", usage, **fields)
    assert (entry["cost"], entry["cost_estimated"]) == ("0.80", "unlisted_rate")


def test_an_own_price_is_charged_the_lists_extras_on_top(api, bill):
    api.create("/prices", model="claude-opus", input="4", output="20")
    usages = (CLAUDE, CLAUDE | {"service_tier": "batch"}, CLAUDE | {"speed": "fast"}, FOR_AN_HOUR)
    entries = [bill(OPUS, "anthropic", usage)[0] for usage in usages]
    assert [entry["cost"] for entry in entries] == ["0.60", "0.60", "1.35", "0.775"]
    assert [entry["cost_estimated"] for entry in entries] == [None, None, "list_extras", "list_extras"]


def test_a_long_context_is_one_of_those_extras(api, bill):
    api.create("/prices", model="gpt", input="2.5", output="15")
    assert bill("gpt-5.4", "openai", {"prompt_tokens": 300_000, "completion_tokens": 1000})[0]["cost"] == "1.5225"


ADVISED = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "iterations": [
        {"type": "message", "input_tokens": 1000, "output_tokens": 100},
        {"type": "advisor_message", "model": OPUS, "input_tokens": 100_000, "output_tokens": 2000},
    ],
}


def test_an_advisor_is_priced_and_limited_as_the_model_that_it_is(api, bill):
    api.create("/models", slug="opus", matches=["claude-opus-*"])
    limit = api.limit(100_000, subject="opus", scope="model")
    entries = bill("claude-haiku-4-5", "anthropic", ADVISED)
    assert [(entry["model"], entry["cost"]) for entry in entries] == [("claude-haiku-4-5", "0.0015"), (OPUS, "0.55")]
    assert (api.used(limit), api.results("/runs")[0]["status"]) == (102_000, "stopping")


def test_a_report_of_two_models_is_repeated_replaced_and_voided_whole(api):
    run = api.start()
    report = {"id": "c", "model": "claude-haiku-4-5", "format": "anthropic", "usage": ADVISED}
    answers = [api.post(f"/runs/{run['id']}/usage", **report, estimated=guess) for guess in (True, False, False)]
    assert [(answer["tokens"], answer["report_id"]) for answer in answers] == [(103_100, "c")] * 3
    assert api.post(f"/runs/{run['id']}/usage/c/void", reason="A mistake")["tokens"] == 0


def test_each_iteration_pays_the_rates_of_its_own_length(bill):
    turn = {"type": "message", "input_tokens": 150_000, "output_tokens": 0}
    (entry,) = bill("claude-sonnet-4-5", "anthropic", {"input_tokens": 300_000, "iterations": [turn, turn]})
    assert (entry["cost"], entry["cost_estimated"]) == ("0.90", None)


def test_a_whole_number_may_be_written_with_a_point(api):
    run = api.start()
    api.post(f"/runs/{run['id']}/calls", model="m", estimated_tokens=1500.0)
    assert api.report(run, 1200.0)["tokens"] == 1200
    answer = api.finish(run, report={"model": "m", "input_tokens": 1e3, "output_tokens": 0.0})
    assert repr(answer["tokens"]) == "3700"


def test_an_open_weight_model_at_an_unknown_host_is_marked(bill):
    assert bill("openai/gpt-oss-120b", "openai", CHAT)[0]["cost_estimated"] == "unlisted_rate"


def test_a_models_limit_counts_the_dated_name_that_answers_for_it(api, bill):
    api.create("/models", slug="small", matches=["gpt-4.1"])
    limit = api.limit(10**6, subject="small", scope="model")
    for name in ("gpt-4.1-2025-04-14", "gpt-4.1-mini-2025-04-14"):
        bill(name, "openai", CHAT)
    assert api.used(limit) == 110_000
