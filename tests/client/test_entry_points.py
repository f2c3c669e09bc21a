"""One call gives one count and one cost through the API's formats, `meter` and `runcapctl usage`."""

import base64
import json
import signal
import struct
import zlib
from itertools import pairwise

import anthropic
import httpx2
import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runcap_client.cli.main import _parse
from runcap_client.cli.usage import report_usage

from tests.client.provider import TEXT, WORDS, as_event
from tests.client.samples import lines

HI = [{"role": "user", "content": "hi"}]
SHOWN = ("kind", "model", "tokens", "input_tokens", "output_tokens", "cache_read_tokens", "cost", "cost_estimated")
small, large = st.integers(0, 3000), st.integers(1, 400_000)


@st.composite
def chats(draw):
    cached, output, tier = draw(small), draw(small) + 1, draw(st.sampled_from(["default", "priority", "flex"]))
    input = cached + draw(large)
    cache = draw(
        st.sampled_from(
            [
                {"prompt_tokens_details": {"cached_tokens": cached}},
                {"prompt_cache_hit_tokens": cached},
                {"cache_read_input_tokens": cached},
            ]
        )
    )
    usage = {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output, **cache}
    head = {"id": "chatcmpl-1", "created": 1, "model": "gpt-5.4", "service_tier": tier}
    whole = head | {"choices": [{"index": 0, "message": {"content": TEXT}, "finish_reason": "stop"}], "usage": usage}
    first, second = ({"index": 0, "delta": {"content": word}} for word in WORDS)
    last = {"index": 0, "delta": {}, "finish_reason": "stop"}
    growing = {"usage": usage | {"completion_tokens": 0, "total_tokens": input}}
    chunks = draw(
        st.sampled_from(
            [
                [{"choices": [first]}, {"choices": [second]}, {"choices": [last]}, {"choices": [], "usage": usage}],
                [{"choices": [first]} | growing, {"choices": [second]} | growing, {"choices": [last], "usage": usage}],
                [{"choices": [first]}, {"choices": [second]}, {"choices": [last | {"usage": usage}]}],
                [{"choices": [first]}, {"choices": [second]}, {"choices": [last], "x_groq": {"usage": usage}}],
            ]
        )
    )
    report = {"model": "gpt-5.4", "format": "openai", "usage": usage, "service_tier": tier}
    return "chat", report, whole, [*(head | chunk for chunk in chunks), "[DONE]"], input + output


@st.composite
def responses(draw):
    cached, output, searches = draw(small), draw(small) + 1, draw(st.integers(0, 3))
    input, tier = cached + draw(large), draw(st.sampled_from(["default", "priority"]))
    usage = {"input_tokens": input, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}}
    begun = {"id": "resp_1", "model": "gpt-5.5", "status": "in_progress", "service_tier": "auto", "usage": None}
    actions = ["search"] * searches + ["open_page"]
    items = [{"type": "web_search_call", "action": {"type": action}} for action in actions]
    whole = begun | {"status": "completed", "output": items, "usage": usage, "service_tier": tier}
    events = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_text.delta", "delta": TEXT},
        {"type": "response.completed", "response": whole},
    ]
    tools = {"tool_usage": {"web_search": {"num_requests": searches}}}
    report = {"model": "gpt-5.5", "format": "openai", "usage": usage | tools, "service_tier": tier}
    return "responses", report, whole, events, input + output


@st.composite
def messages(draw):
    fresh, read, written, output = draw(large), draw(small), draw(small), draw(small) + 1
    opening = {
        "input_tokens": fresh,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_1h_input_tokens": draw(st.integers(0, written))},
        "speed": draw(st.sampled_from(["standard", "fast"])),
    }
    closing = {"output_tokens": output, "server_tool_use": {"web_search_requests": draw(st.integers(0, 2))}}
    if advice := draw(small):
        advisor = {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": advice, "output_tokens": 0}
        closing["iterations"] = [{"type": "message", **opening, "output_tokens": output}, advisor]
    unchanged = draw(st.sampled_from([{}, dict.fromkeys(opening), {"input_tokens": 0, "cache_read_input_tokens": 0}]))
    head = {"id": "msg_1", "type": "message", "model": draw(st.sampled_from(["claude-opus-5-5", "claude-sonnet-4-5"]))}
    whole = head | {"content": [{"type": "text", "text": TEXT}], "stop_reason": "end_turn", "usage": opening | closing}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": opening | {"output_tokens": 1}}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": TEXT}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": unchanged | closing},
        {"type": "message_stop"},
    ]
    report = {"model": head["model"], "format": "anthropic", "usage": opening | closing}
    return "messages", report, whole, events, fresh + read + written + output + advice


def serving(content, content_type, cuts=(), seen=None):
    edges = sorted({0, len(content), *(cut % len(content) for cut in cuts)})

    def answer(request):
        if seen is not None:
            seen.append(request)
        pieces = (content[start:end] for start, end in pairwise(edges))
        return httpx2.Response(200, content=pieces, headers={"content-type": content_type})

    return httpx2.Client(transport=httpx2.MockTransport(answer))


def call(run, api, http, stream):
    sdk = anthropic.Anthropic if api == "messages" else openai.OpenAI
    llm = run.meter(sdk(api_key="test", base_url="http://127.0.0.1:1", http_client=http))
    if api == "responses":
        answer = llm.responses.create(model="m", input="hi", stream=stream)
    else:
        resource = llm.messages if api == "messages" else llm.chat.completions
        answer = resource.create(model="m", messages=HI, max_tokens=4000, stream=stream)
    if stream:
        list(answer)


@pytest.fixture
def save(runcap, tmp_path):
    def save(run, text, expected=0):
        (path := tmp_path / "saved").write_text(text, newline="")
        before = signal.getsignal(signal.SIGTERM)
        status = report_usage(runcap, _parse(["usage", "--run", run.id, str(path)]))
        signal.signal(signal.SIGTERM, before)
        assert status == expected

    return save


@pytest.fixture
def through(live, runcap):
    def through(report_it):
        with runcap.run(live.path) as run:
            report_it(run)
        return [{name: entry[name] for name in SHOWN} for entry in live.results(f"/runs/{run.id}/usage")]

    return through


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(chats() | responses() | messages(), st.lists(st.integers(0, 5000), max_size=30), st.sampled_from(["\n", "\r\n"]))
def test_generated_calls(through, save, generated, cuts, ending):
    api, report, whole, events, tokens = generated
    text, streamed = json.dumps(whole), "".join(map(as_event, events)).replace("\n", ending)
    expected = through(lambda run: run.report(**report))
    assert sum(entry["tokens"] for entry in expected) == tokens
    for report_it in (
        lambda run: call(run, api, serving(text.encode(), "application/json", cuts), stream=False),
        lambda run: call(run, api, serving(streamed.encode(), "text/event-stream", cuts), stream=True),
        lambda run: save(run, text),
        lambda run: save(run, streamed),
    ):
        assert through(report_it) == expected


def chat(text, tokens, id="chatcmpl-7"):
    choice = {"index": 0, "message": {"content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens - bool(text), "completion_tokens": int(bool(text))}
    return {"id": id, "model": "gpt-5.5", "choices": [choice], "usage": usage}


@pytest.mark.parametrize(("id", "counted"), [("chatcmpl-7", [100, 100, 50]), ("chatcmpl-" + "0" * 30, [100, 50])])
def test_a_server_that_repeats_its_ids(through, save, id, counted):
    saved = lines(chat("Yes", 100, id), chat("No" if len(counted) == 3 else "Yes", 100, id), chat("Yes", 50, id))
    assert [entry["tokens"] for entry in through(lambda run: [save(run, saved) for _ in range(2)])] == counted


CLAUDE = {"id": "msg_1", "model": "claude-opus-5", "usage": {"input_tokens": 100_000, "output_tokens": 0}}
GEMINI = {"modelVersion": "gemini-2.5-pro", "usageMetadata": {"promptTokenCount": 200_000}}


@pytest.mark.parametrize(
    ("line", "cost"),
    [
        ({"id": "batch_req_1", "custom_id": "a", "response": {"status_code": 200, "body": chat("", 10**5)}}, "0.25"),
        ({"custom_id": "a", "result": {"type": "succeeded", "message": CLAUDE}}, "0.25"),
        ({"key": "a", "response": GEMINI}, "0.15"),
        ({"recordId": "a", "modelInput": {}, "modelOutput": CLAUDE}, "0.25"),
    ],
    ids=["openai", "anthropic", "gemini", "bedrock"],
)
def test_a_batchs_results_are_read_and_pay_the_batch_rate(through, save, line, cost):
    failed = {"custom_id": "b", "result": {"type": "errored"}, "response": None}
    assert [entry["cost"] for entry in through(lambda run: save(run, lines(failed, line)))] == [cost]


def aws_event(event):
    headers = b"".join(
        bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
        for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event"))
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def test_bedrocks_stream_is_counted_and_a_lowered_request_is_signed_again(live, through):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    live.limit(5000, subject=live.path)
    events = [
        {"type": "message_start", "message": CLAUDE | {"usage": {"input_tokens": 1000, "output_tokens": 1}}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]
    sent, model = [], "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    http = serving(b"".join(map(aws_event, events)), "application/vnd.amazon.eventstream", range(0, 900, 7), sent)
    keys = {"aws_access_key": "id", "aws_secret_key": "secret", "aws_region": "us-east-1"}
    bedrock = anthropic.AnthropicBedrock(**keys, http_client=http)

    def stream(run):
        assert (
            len(list(run.meter(bedrock).messages.create(model=model, messages=HI, max_tokens=9000, stream=True))) == 3
        )

    (entry,) = through(stream)
    assert (entry["model"], entry["tokens"], entry["cost"], entry["cost_estimated"]) == (model, 1100, "0.00495", None)
    (request,) = sent
    assert json.loads(request.content)["max_tokens"] < 5000
    signed, signature = request.headers["authorization"].partition("SignedHeaders=")[2].split(", Signature=")
    headers = {name: request.headers[name] for name in signed.split(";")}
    again = AWSRequest("POST", str(request.url), headers, request.content)
    again.context["timestamp"] = request.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("id", "secret"), "bedrock", "us-east-1")
    assert auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again) == signature


def test_a_programs_own_log_is_no_batch(through, save):
    logged = {"request": {"model": "gpt-5.5"}, "key": "k", "response": chat("", 10**5)}
    assert [entry["cost"] for entry in through(lambda run: save(run, lines(logged)))] == ["0.50"]


def test_a_stream_without_usage_is_named_among_good_responses(through, save, caplog):
    chunk = {"id": "c", "model": "gpt-5.5", "choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]}
    assert len(through(lambda run: save(run, lines(chat("Yes", 100), chunk), expected=65))) == 1
    assert "line 2 has no token counts" in caplog.text


def test_a_repeated_id_under_another_model_counts(through, save):
    first = chat("Yes", 100, "chatcmpl-" + "0" * 30)
    second = first | {"model": "gpt-5", "usage": {"prompt_tokens": 69, "completion_tokens": 1}}
    assert [entry["tokens"] for entry in through(lambda run: save(run, lines(first, second)))] == [100, 70]
