"""The real SDKs, against a local provider and a real Runcap."""

import asyncio
import gc
import pickle
import time
import tomllib
from importlib.metadata import version
from pathlib import Path

import anthropic
import openai
import pytest
from packaging.requirements import Requirement
from runcap_client import AsyncRuncap, Stopped

from tests.client.provider import TEXT, WORDS
from tests.harness import free_port

HELLO = [{"role": "user", "content": "Hello"}]
GPT = {"model": "gpt-5", "messages": HELLO, "max_completion_tokens": 2000}
CLAUDE = {"model": "claude-opus-4-6", "messages": HELLO, "max_tokens": 2000}
RESPONSE = {"model": "gpt-5", "input": "Hello"}


def inside(manager, read):
    with manager as opened:
        return read(opened)


OPENAI_WAYS = {
    "chat": lambda llm: llm.chat.completions.create(**GPT).choices[0].message.content,
    "chat stream": lambda llm: "".join(
        chunk.choices[0].delta.content or "" for chunk in llm.chat.completions.create(**GPT, stream=True)
    ),
    "chat helper": lambda llm: inside(
        llm.chat.completions.stream(**GPT), lambda stream: stream.get_final_completion().choices[0].message.content
    ),
    "raw": lambda llm: llm.chat.completions.with_raw_response.create(**GPT).parse().choices[0].message.content,
    "options": lambda llm: llm.with_options(timeout=20).responses.create(**RESPONSE).output_text,
    "another HTTP client": lambda llm: (
        llm.copy().with_options(http_client=openai.DefaultHttpxClient()).responses.create(**RESPONSE).output_text
    ),
    "responses helper": lambda llm: inside(
        llm.responses.stream(**RESPONSE), lambda stream: stream.get_final_response().output_text
    ),
    "embeddings": lambda llm: llm.embeddings.create(model="embed", input="Hello").data and TEXT,
}
ANTHROPIC_WAYS = {
    "create": lambda llm: llm.messages.create(**CLAUDE).content[0].text,
    "another HTTP client": lambda llm: (
        llm.copy(http_client=anthropic.DefaultHttpxClient()).messages.create(**CLAUDE).content[0].text
    ),
    "beta": lambda llm: llm.beta.messages.create(**CLAUDE).content[0].text,
    "stream": lambda llm: "".join(
        event.delta.text for event in llm.messages.create(**CLAUDE, stream=True) if event.type == "content_block_delta"
    ),
    "helper": lambda llm: inside(llm.messages.stream(**CLAUDE), lambda stream: "".join(stream.text_stream)),
    "streaming response": lambda llm: inside(
        llm.messages.with_streaming_response.create(**CLAUDE), lambda response: response.parse().content[0].text
    ),
}
WAYS = [
    *(pytest.param(openai.OpenAI, way, id=f"openai {name}") for name, way in OPENAI_WAYS.items()),
    *(pytest.param(anthropic.Anthropic, way, id=f"anthropic {name}") for name, way in ANTHROPIC_WAYS.items()),
]
both_sdks = pytest.mark.parametrize(
    ("sdk", "create"),
    [
        pytest.param(openai, lambda llm, **more: llm.chat.completions.create(**GPT, **more), id="openai"),
        pytest.param(anthropic, lambda llm, **more: llm.messages.create(**CLAUDE, **more), id="anthropic"),
    ],
)


def client_of(sdk, **options):
    return (openai.OpenAI if sdk is openai else anthropic.Anthropic)(**options)


def five_thousand(_):
    return 5000


@pytest.fixture
def limit(live):
    return live.limit(1_000_000, subject=live.path)


@pytest.fixture
def run(live, runcap, provider, limit):
    with runcap.run(live.path) as run:
        yield run


@pytest.mark.parametrize(("client", "way"), WAYS)
def test_every_way_of_calling_reserves_before_and_reports_after(live, run, provider, limit, client, way):
    during = []
    provider.on_request = lambda: during.append(live.standing(limit)["reserved"])
    assert way(run.meter(client())) == TEXT
    assert during[0] > 0
    assert (live.ledger(run.id), live.standing(limit)["reserved"]) == ([("report", 1300)], 0)


def test_the_async_clients(live, provider):
    async def job():
        async with AsyncRuncap().run(live.path) as run:
            gpt, claude = run.meter(openai.AsyncOpenAI()), run.meter(anthropic.AsyncAnthropic(), step="draft")
            await asyncio.gather(gpt.responses.create(**RESPONSE), claude.messages.create(**CLAUDE))
            chunks = await gpt.chat.completions.create(**GPT, stream=True)
            assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == TEXT
            async with claude.messages.stream(**CLAUDE) as stream:
                assert await stream.get_final_text() == TEXT
            provider.faults = ["stall"]
            async with claude.messages.stream(**CLAUDE) as stream:
                await anext(stream)
        return run.id

    *reports, (kind, tokens) = live.ledger(asyncio.run(job()))
    assert (reports, kind) == ([("report", 1300)] * 4, "estimate")
    assert 1000 < tokens <= 3000


def test_a_cancelled_call_is_counted_at_its_estimate(live, provider):
    async def job():
        async with AsyncRuncap().run(live.path) as run:
            provider.faults = ["silence"]
            task = asyncio.ensure_future(
                run.meter(openai.AsyncOpenAI(), estimate=five_thousand).responses.create(**RESPONSE)
            )
            while not provider.requests:
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
        return run.id

    assert live.ledger(asyncio.run(job())) == [("estimate", 5000)]


@both_sdks
def test_a_refusal_releases_and_each_retry_reserves_anew(live, run, provider, sdk, create):
    provider.faults = [429, 529, None, 400]
    llm = run.meter(client_of(sdk))
    create(llm)
    with pytest.raises(sdk.BadRequestError):
        create(llm, stream=True)
    assert [tokens for _, tokens in live.ledger(run.id)] == [0, 0, 1300, 0]


@both_sdks
def test_a_provider_that_was_never_reached_costs_nothing(live, run, sdk, create):
    with pytest.raises(sdk.APIConnectionError):
        create(run.meter(client_of(sdk, base_url=f"http://127.0.0.1:{free_port()}", max_retries=0)))
    assert live.ledger(run.id) == [("report", 0)]


@both_sdks
def test_a_closed_client_costs_nothing(live, run, sdk, create):
    with run.meter(client_of(sdk, max_retries=0)) as llm:
        pass
    with pytest.raises((RuntimeError, sdk.APIConnectionError)):
        create(llm)
    assert live.ledger(run.id) == [("report", 0)]


@both_sdks
@pytest.mark.parametrize("fault", ["silence", 504, 408])
def test_a_timeout_never_releases(live, run, provider, limit, sdk, create, fault):
    provider.faults = [fault]
    with pytest.raises(sdk.APIError):
        create(run.meter(client_of(sdk, max_retries=0), estimate=five_thousand), timeout=0.5)
    standing = live.standing(limit)
    assert standing["used"] + standing["reserved"] == 5000
    run.finish()
    assert live.ledger(run.id) == [("estimate", 5000)]


def test_a_retry_does_not_wait_for_the_reservation_that_timed_out(live, runcap, provider):
    live.limit(8000, subject=live.path, period="run")
    provider.faults = [504]
    with pytest.raises(Stopped), runcap.run(live.path) as run:
        run.meter(openai.OpenAI(), estimate=five_thousand).responses.create(**RESPONSE)
    assert live.ledger(run.id) == [("estimate", 5000)]


@both_sdks
@pytest.mark.parametrize("leave", ["close", "forget", "keep", "drop"])
def test_an_abandoned_stream_counts_the_most_that_it_can_have_used(live, run, provider, sdk, create, leave):
    provider.faults = ["drop" if leave == "drop" else "stall"]
    began = time.monotonic()
    stream = create(run.meter(client_of(sdk)), stream=True)
    next(stream)
    if leave == "close":
        stream.close()
    elif leave == "drop":
        with pytest.raises(sdk.APIConnectionError):
            next(stream)
    elif leave == "forget":
        del stream
        gc.collect()
    if leave == "keep":
        run.finish()
    else:
        run.call("gpt-5")
    (entry,) = live.results(f"/runs/{run.id}/usage")
    assert (entry["kind"], entry["cost_estimated"]) == ("estimate", "unreported")
    # Anthropic has said by then what the input was. OpenAI has sent some text.
    assert entry["input_tokens"] == 1000 if sdk is anthropic else 20 < entry["input_tokens"] < 400
    arrived = len(WORDS[0].encode()) if sdk is openai else 1
    assert arrived < entry["output_tokens"] <= arrived + 1 + 300 * (time.monotonic() - began)


def test_leaving_at_the_finish_reason_still_gives_the_true_figure(live, run):
    with run.meter(openai.OpenAI()).chat.completions.create(**GPT, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    assert live.ledger(run.id) == [("report", 1300)]


def test_the_usage_chunk_is_shown_only_to_those_who_asked(run, provider):
    llm = run.meter(openai.OpenAI())
    asked = llm.chat.completions.create(**GPT, stream=True, stream_options={"include_usage": True})
    assert list(asked)[-1].usage.total_tokens == 1300
    assert [chunk.usage for chunk in llm.chat.completions.create(**GPT, stream=True)] == [None] * 3
    assert provider.requests[0] == provider.requests[1]


@both_sdks
def test_a_compressed_stream(live, run, provider, sdk, create):
    provider.faults = ["compress"]
    list(create(run.meter(client_of(sdk)), stream=True))
    assert live.ledger(run.id) == [("report", 1300)]


@both_sdks
def test_a_call_that_does_not_fit_is_never_sent(live, runcap, provider, sdk, create):
    live.limit(2300, subject=live.path, period="run")
    with pytest.raises(Stopped, match="2,300") as stop, runcap.run(live.path) as run:  # noqa: PT012
        llm = run.meter(client_of(sdk))
        create(llm)
        create(llm)
    assert (len(provider.requests), stop.value.state.reason) == (1, "stopped_by_limit")
    assert (run.state.status, run.state.tokens) == ("failed", 1300)
    assert pickle.loads(pickle.dumps(stop.value)).state == stop.value.state  # as a process pool passes it on


def test_usage_that_cannot_be_read_is_no_zero_and_no_error(live, run, provider):
    provider.faults = ["odd usage"]
    assert run.meter(openai.OpenAI(), estimate=five_thousand).responses.create(**RESPONSE).output_text == TEXT
    run.finish()
    assert live.ledger(run.id) == [("estimate", 5000)]


def test_only_the_metered_copy_counts_and_only_for_its_run(live, runcap, run):
    original = anthropic.Anthropic()
    llm = run.meter(original)
    llm.messages.count_tokens(model="claude-opus-4-6", messages=HELLO)
    with runcap.run(live.path) as other:
        other.meter(llm).messages.create(**CLAUDE)
    del llm
    gc.collect()
    original.messages.create(**CLAUDE)
    assert (live.ledger(run.id), live.ledger(other.id)) == ([], [("report", 1300)])


def test_the_cloud_clients_name_the_model_in_the_path(live, run, provider):
    vertex = anthropic.AnthropicVertex(region="global", project_id="p", access_token="t", base_url=provider.url)
    azure = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="k", api_version="2024-10-21")
    assert ANTHROPIC_WAYS["helper"](run.meter(vertex)) == OPENAI_WAYS["chat stream"](run.meter(azure)) == TEXT
    assert live.ledger(run.id) == [("report", 1300)] * 2


def test_anything_else_is_refused(run):
    with pytest.raises(TypeError, match="OpenAI or Anthropic"):
        run.meter(object())
    identity = {"type": "x509", "identity_provider_id": "p", "service_account_id": "s"}
    with pytest.raises(TypeError, match=r"X\.509"):
        run.meter(openai.OpenAI(workload_identity=identity, base_url="https://127.0.0.1:1/v1"))


def test_an_sdk_without_the_private_attributes_is_refused(run):
    client = openai.OpenAI()
    del client._client
    with pytest.raises(TypeError, match=r"runcap-client\[openai\]"):
        run.meter(client)


def test_the_extras_allow_the_versions_that_are_tested():
    project = tomllib.loads((Path(__file__).parents[2] / "client/pyproject.toml").read_text())["project"]
    required = [Requirement(line) for extra in project["optional-dependencies"].values() for line in extra]
    assert required
    assert [each.name for each in required if version(each.name) not in each.specifier] == []
