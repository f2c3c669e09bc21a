import re
from pathlib import Path

import anthropic
import openai
import pytest
from runcap_metering import endpoints
from runcap_metering.prompts import History
from runcap_metering.refusals import Refusal
from runcap_metering.requests import Request
from runcap_metering.responses import Response
from runcap_metering.usage import Count

OPENAI = "https://api.openai.com/v1"


def bound(body, history=None, api="chat"):
    return (history or History()).bound("m", Request(api, body, OPENAI).prompt)


def said(*texts, **more):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": text, **more}]} for text in texts]}


def after(body, input, answer="", output=0):
    history, response = History(), Response()
    response.read({"choices": [{"message": {"content": answer}}]})
    history.remember("m", Request("chat", body, OPENAI).prompt, response, Count.of(input, output))
    return history


def test_a_byte_of_text_may_be_a_token_but_an_image_is_not_its_encoding():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 2_000_000}}
    assert 300 <= bound({"input": "語" * 100}).tokens < 330
    assert 6000 < bound({"messages": [{"content": [image]}]}, api="messages").tokens < 6100
    assert bound({"tools": [{"properties": {"type": {"type": ["string", "null"]}}}]}).tokens > 1000


def test_a_tools_arguments_are_text_whatever_they_look_like():
    arguments = {"type": "image", "source": "x" * 50_000}
    assert bound({"messages": [{"content": [{"type": "tool_use", "input": arguments}]}]}).tokens > 50_000


@pytest.mark.parametrize(
    "body",
    [
        {"input": [{"type": "input_file", "file_id": "f"}]},
        {"messages": [{"content": [{"type": "document", "source": {"type": "base64", "data": "JVBER"}}]}]},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
    ],
)
def test_what_only_the_provider_can_size_is_no_sure_bound(body):
    assert not bound(body).is_sure


def test_a_stored_conversation_may_have_grown_since_the_last_call():
    assert not bound({"conversation": "conv_1"}, after({"conversation": "conv_1"}, 500)).is_sure


def test_an_earlier_call_vouches_for_its_prompt_and_its_answer_and_nothing_else():
    prompt, answer = "a" * 40_000, "b" * 4000
    history = after(said(prompt, cache_control={"type": "ephemeral"}), 10_000, answer, 1000)
    assert 11_000 < bound(said(prompt, answer), history).tokens < 11_200
    assert 51_000 < bound(said(prompt, answer, "c" * 40_000), history).tokens < 51_300
    assert 50_000 < bound(said(prompt, prompt), history).tokens < 50_200
    assert bound(said("hi"), history).tokens < 100


@pytest.mark.parametrize(
    ("origin", "model", "field"),
    [
        (OPENAI, "anything", "max_completion_tokens"),
        ("http://127.0.0.1:4000", "openai/o3", "max_tokens"),
        ("http://127.0.0.1:11434", "gpt-oss:20b", "max_tokens"),
    ],
)
def test_an_added_limit_has_the_name_that_its_server_reads(origin, model, field):
    assert Request("chat", {"model": model}, origin).held_to(500) == {field: 500}


@pytest.mark.parametrize(
    ("error", "most"),
    [
        ("max_tokens is too large: 8192. This model supports at most 4096 completion tokens, whereas you", 4096),
        (
            "This model's maximum context length is 8192 tokens. However, you requested 8256 tokens "
            "(64 in the messages, 8192 in the completion).",
            8192,
        ),
        (
            "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context length is 16384",
            16384,
        ),
        ("`max_tokens` must be less than or equal to `32768`, the maximum value for `max_tokens` is less", 32768),
        ("Range of max_tokens should be [1, 8192]", 8192),
        ("`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 9 `inputs` tokens", 8193),
        ("Requested token count exceeds the model's maximum context length of 4096 tokens: 9 for the completion", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("Unsupported parameter: 'max_tokens' is not supported with this model.", None),
        ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", None),
    ],
)
def test_only_a_refusal_of_the_limit_as_too_high_is_taken_for_one(error, most):
    refusal = Refusal(400, error)
    assert (refusal.is_of_a_limit_above_the_models and refusal.models_most_output) == (most or False)


def posted_paths(sdk):
    for source in (Path(sdk.__file__).parent / "resources").rglob("*.py"):
        yield from re.findall(r'self\._post\(\s+(?:path_template\(\s*)?"(/[^"?]*)', source.read_text())


@pytest.mark.parametrize(
    ("sdk", "prefix", "counted"),
    [
        (openai, "/v1", {"/chat/completions", "/completions", "/embeddings", "/responses", "/responses/compact"}),
        (anthropic, "", {"/v1/messages"}),
    ],
)
def test_every_endpoint_of_the_sdks_is_known(sdk, prefix, counted):
    kinds = {path: endpoints.classify("POST", prefix + path) for path in posted_paths(sdk)}
    assert {path for path, kind in kinds.items() if isinstance(kind, endpoints.Counted)} == counted
    names = {kind.name for kind in kinds.values() if isinstance(kind, endpoints.Uncounted)}
    assert {"batches", "sessions"} <= names
    assert all(f"`{name}`" in (Path(__file__).parents[2] / "docs" / "python.md").read_text() for name in names)
