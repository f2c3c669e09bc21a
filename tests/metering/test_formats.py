"""The shapes that compatible servers, gateways and frameworks give to one call's usage."""

import pytest
from runcap_metering import formats
from runcap_metering.usage import Count

CHAT = {"prompt_tokens": 1000, "completion_tokens": 300}
PLAIN = {"input_tokens": 1000, "output_tokens": 300, "total_tokens": 1300}
CLAUDE = {"cache_read_input_tokens": 800, "cache_creation_input_tokens": 100}
READ, BOTH = Count.of(1000, 300, 800), Count.of(1000, 300, 800, 100)

SHAPES = {
    "deepseek": (CHAT | {"prompt_cache_hit_tokens": 800, "prompt_cache_miss_tokens": 200}, READ),
    "moonshot": (CHAT | {"cached_tokens": 800}, READ),
    "mistral": (CHAT | {"num_cached_tokens": 800}, READ),
    "a zero beside the figure": (CHAT | {"prompt_tokens_details": {"cached_tokens": 0}, "cached_tokens": 800}, READ),
    "alibaba": (
        CHAT
        | {"prompt_tokens_details": {"cached_tokens": 800, "cache_creation_input_tokens": 100, "cache_creation": {}}},
        BOTH,
    ),
    "claude's cache inside the prompt": (CHAT | CLAUDE, BOTH),
    "claude's cache outside the prompt": (CHAT | CLAUDE | {"prompt_tokens": 100}, BOTH),
    "claude's cache outside a long prompt": (CHAT | CLAUDE | {"total_tokens": 2200}, Count.of(1900, 300, 800, 100)),
    "only claude's writes outside": (
        CHAT | CLAUDE | {"prompt_tokens": 850, "prompt_tokens_details": {"cached_tokens": 800}},
        Count.of(950, 300, 800, 100),
    ),
    "claude with a total": ({"input_tokens": 100, "output_tokens": 300, "total_tokens": 400} | CLAUDE, BOTH),
    "langchain": (PLAIN | {"input_token_details": {"cache_read": 800, "cache_creation": 100}}, BOTH),
    "langchain by lifetime": (
        PLAIN | {"input_token_details": {"cache_read": 800, "cache_creation": 0, "ephemeral_1h_input_tokens": 100}},
        BOTH,
    ),
    "langchain in a tier": (PLAIN | {"input_token_details": {"priority_cache_read": 800, "priority": 200}}, READ),
    "pydantic ai": ({"input_tokens": 1000, "output_tokens": 300, "cache_read_tokens": 800}, READ),
    "perplexity": (CHAT | {"total_tokens": 1300, "citation_tokens": 50, "reasoning_tokens": 7}, Count.of(1000, 357)),
    "gemini interactions": (
        {"total_input_tokens": 900, "total_tool_use_tokens": 100, "total_cached_tokens": 800}
        | {"total_output_tokens": 100, "total_thought_tokens": 200, "total_tokens": 1300},
        READ,
    ),
    "claude code's result": (
        {"input_tokens": 100_000, "output_tokens": 10_000}
        | {"iterations": [{"type": "message", "input_tokens": 50, "output_tokens": 5}]},
        Count.of(100_000, 10_000),
    ),
}


@pytest.mark.parametrize(("usage", "count"), SHAPES.values(), ids=SHAPES)
def test_each_shape_is_recognised_and_counted(usage, count):
    assert formats.read(formats.format_of(usage), usage).total == count


@pytest.mark.parametrize("format", ["openai", "anthropic", "langchain"])
def test_langchains_usage_is_read_under_either_providers_format(format):
    usage, count = SHAPES["langchain by lifetime"]
    (part,) = formats.read(format, usage).parts
    assert (part.tokens, part.details) == (count, {"cache_write_1h_tokens": 100})


def test_each_attempt_of_a_fallback_belongs_to_its_own_model():
    attempts = [
        {"type": "message", "model": "claude-fable-5", "input_tokens": 10, "output_tokens": 2},
        {"type": "fallback_message", "model": "claude-opus-5", "input_tokens": 10, "output_tokens": 30},
    ]
    parts = formats.read("anthropic", {"input_tokens": 10, "output_tokens": 30, "iterations": attempts}).parts
    assert [(part.model, part.tokens.tokens) for part in parts] == [("claude-fable-5", 12), ("claude-opus-5", 40)]


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-pro", 1), ("gemini-3-pro-preview", 4)])
def test_gemini_bills_a_grounded_prompt_once_and_later_models_each_query(model, searches):
    usage = {"promptTokenCount": 5, "grounding_tool_count": [{"type": "google_search", "count": 4}]}
    assert formats.read("gemini", usage, model).parts[0].details == {"web_searches": searches}


@pytest.mark.parametrize("given", [{"trafficType": "ON_DEMAND_PRIORITY"}, {"service_tier": "priority"}])
def test_geminis_tier(given):
    assert formats.read("gemini", {"promptTokenCount": 5} | given).terms.service_tier == "priority"
