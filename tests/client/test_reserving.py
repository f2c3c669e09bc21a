"""A metered agent never passes its cap, and gets to use nearly all of it."""

import asyncio
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import httpx2
import openai
import pytest
from runcap_client import AsyncRuncap, NotMetered, Stopped

from tests.client.honest import Honest
from tests.client.provider import TEXT, as_event

CAP = 100_000
HI = [{"role": "user", "content": "hi"}]


def words(tokens, seed=0):
    return random.Random(seed).randbytes(2 * tokens).hex()


def by_chat(llm, messages):
    return llm.chat.completions.create(model="gpt-5", messages=messages).choices[0].message.content


def by_responses(llm, messages):
    return llm.responses.create(model="gpt-5", input=messages).output_text


def by_messages(llm, messages):
    return llm.messages.create(model="claude-opus-4-6", messages=messages, max_tokens=16_000).content[0].text


def client_for(ask, provider):
    return provider.anthropic() if ask is by_messages else provider.client()


def loop(llm, ask, seed=0, turns=4):
    """Conversations that grow to 5% of the cap a call, one after another until the run is stopped."""
    for number in range(1000):
        messages = [{"role": "user", "content": words(1500, (seed, number).__repr__())}]
        for turn in range(turns):
            messages.append({"role": "assistant", "content": ask(llm, messages)})
            messages.append({"role": "user", "content": words(400, turn)})


every_api = pytest.mark.parametrize("ask", [by_chat, by_responses, by_messages])


@every_api
@pytest.mark.parametrize("counts_tokens", [True, False])
def test_a_looping_agent_uses_nine_tenths_of_a_token_cap_and_no_more(live, runcap, ask, counts_tokens):
    live.limit(CAP, subject=live.path, period="run")
    provider = Honest(writes=500, counts_tokens=counts_tokens)
    with pytest.raises(Stopped), runcap.run(live.path) as run:
        loop(run.meter(client_for(ask, provider)), ask)
    assert 0.9 * CAP <= provider.total == run.state.tokens <= CAP
    assert counts_tokens or len(provider.counts) == 1


@every_api
def test_fresh_long_prompts_use_nine_tenths_too(live, runcap, ask):
    live.limit(CAP, subject=live.path)
    provider = Honest(writes=100)
    with pytest.raises(Stopped), runcap.run(live.path) as run:  # noqa: PT012
        llm = run.meter(client_for(ask, provider))
        for number in range(100):
            ask(llm, [{"role": "user", "content": words(4800, number)}])
    assert 0.94 * CAP <= provider.total <= CAP
    assert len(provider.counts) < 10  # only once the room is short


@pytest.mark.parametrize(
    "input_of",
    [lambda seed: words(4800, seed), lambda seed: [list(range(50_000 + seed, 50_048 + seed))] * 100],
    ids=["a long text", "token ids"],
)
def test_embeddings_use_nine_tenths_too(live, runcap, input_of):
    live.limit(CAP, subject=live.path)
    provider = Honest()
    with pytest.raises(Stopped), runcap.run(live.path) as run:  # noqa: PT012
        llm = run.meter(provider.client())
        for number in range(100):
            llm.embeddings.create(model="text-embedding-3-small", input=input_of(number))
    assert 0.9 * CAP <= provider.total == run.state.tokens <= CAP


@every_api
def test_agents_side_by_side_never_pass_a_cost_cap(live, runcap, ask):
    limit, provider = live.limit("0.60", "cost", subject=live.path), Honest(writes=700)
    llm = runcap.meter(client_for(ask, provider))

    def agent(seed):
        with suppress(Stopped), runcap.run(live.path):
            loop(llm, ask, seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(agent, range(4)))
    rates = (5, 25) if ask is by_messages else (Decimal("1.25"), 10)
    billed = Decimal(provider.input * rates[0] + provider.output * rates[1]) / 10**6
    assert Decimal("0.53") < billed == Decimal(live.used(limit)) <= Decimal("0.60")


@every_api
def test_one_endless_answer_is_cut_at_the_cap_and_the_run_says_why(live, runcap, ask):
    live.limit(10_000, subject=live.path, period="run")
    provider = Honest(writes=30_000)
    with runcap.run(live.path) as run:
        ask(run.meter(client_for(ask, provider)), HI)
    assert 9900 < provider.total <= 10_000
    assert (run.state.reason, "cut short" in run.state.message) == ("stopped_by_limit", True)
    (entry,) = live.results(f"/runs/{run.id}/usage")
    assert entry["details"]["cut_short_at"] == provider.output


def test_a_request_under_no_limit_goes_as_it_was_written(live, runcap):
    provider = Honest()
    with runcap.run(live.path) as run:
        by_chat(run.meter(provider.client()), HI)
    assert provider.requests == [{"model": "gpt-5", "messages": HI}]


def test_a_limit_above_the_models_own_is_taken_off_and_not_added_again(live, runcap):
    live.limit(10**6, subject=live.path)
    provider = Honest(models_most=16_384)
    with runcap.run(live.path) as run:
        llm = run.meter(provider.client())
        by_chat(llm, HI)
        by_chat(llm, HI)
        with pytest.raises(openai.BadRequestError):
            llm.chat.completions.create(model="gpt-5", messages=HI, max_tokens=20_000)
    assert [body.get("max_completion_tokens") for body in provider.requests] == [128_000, None, None, None]
    assert [tokens for _, tokens in live.ledger(run.id)] == [54, 54, 0]


def test_each_of_several_choices_gets_its_share(live, runcap):
    live.limit(9000, subject=live.path, period="run")
    provider = Honest(writes=5000)
    with runcap.run(live.path) as run:
        run.meter(provider.client()).chat.completions.create(model="llama", messages=HI, n=3, max_tokens=5000)
    assert 8900 < provider.total <= 9000


@pytest.mark.parametrize(("cap", "budget"), [(12_000, 10_000), (6000, None)])
def test_a_thinking_budget_is_lowered_only_if_it_must_be(live, runcap, cap, budget):
    live.limit(cap, subject=live.path, period="run")
    provider, thinking = Honest(), {"type": "enabled", "budget_tokens": 10_000}
    with runcap.run(live.path) as run:
        llm = run.meter(provider.anthropic())
        llm.messages.create(model="claude-opus-4-6", messages=HI, max_tokens=16_000, thinking=thinking)
    (sent,) = provider.requests
    assert cap - 200 < sent["max_tokens"] < cap
    assert sent["thinking"]["budget_tokens"] == (budget or sent["max_tokens"] - 1024)


@pytest.mark.parametrize("is_of_this_run", [True, False])
def test_the_response_that_a_request_refers_to_is_reserved_too(live, runcap, is_of_this_run):
    provider = Honest(writes=20_000)
    live.limit(50_000 if is_of_this_run else 30_000, subject=live.path, period="run")
    with runcap.run(live.path) as run:
        llm = run.meter(provider.client())
        first = (llm if is_of_this_run else provider.client()).responses.create(model="gpt-5", input="hi")
        llm.responses.create(model="gpt-5", input="Go on", previous_response_id=first.id)
    assert 0 <= (50_000 if is_of_this_run else 30_000) - run.state.tokens < 600


def test_a_background_response_counts_when_it_is_fetched(live, runcap):
    provider = Honest(writes=100_000)
    with runcap.run(live.path) as run:
        llm = run.meter(provider.client())
        first, second = (llm.responses.create(model="gpt-5", input="hi", background=True) for _ in range(2))
        provider.is_slow = True
        llm.responses.retrieve(first.id)
        assert live.ledger(run.id) == []
        provider.is_slow = False
        for _ in range(2):
            llm.responses.retrieve(first.id)
    assert [kind for kind, _ in live.ledger(run.id)] == ["report", "estimate"]
    assert run.state.tokens > provider.total
    runcap.meter(provider.client()).responses.retrieve(second.id)  # after the run, and through another client
    assert live.run({"id": run.id})["tokens"] == provider.total == 200_002


def test_a_call_does_not_wait_for_ever_behind_its_own_background_responses(live, monkeypatch):
    monkeypatch.setattr("runcap_client.metering.attempt._SECONDS_BETWEEN_FETCHES", 0)
    live.limit(20_000, subject=live.path, period="run")
    provider = Honest()

    async def job():
        async with AsyncRuncap().run(live.path) as run:
            llm = run.meter(provider.client(openai.AsyncOpenAI))
            begun = [await llm.responses.create(model="gpt-5", input="hi", background=True) for _ in range(3)]
            await llm.responses.retrieve(begun[-1].id)
        return run.state.tokens

    assert asyncio.run(job()) == provider.total


def test_tools_that_the_provider_runs_get_an_allowance(live, runcap):
    live.limit(15_000, subject=live.path, period="run")
    with runcap.run(live.path) as run:
        llm = run.meter(Honest().client())
        llm.responses.create(model="gpt-5", input="hi", tools=[{"type": "function", "name": "f"}])
        with pytest.raises(Stopped):
            llm.responses.create(model="gpt-5", input="hi", tools=[{"type": "web_search"}])


def test_the_host_is_told_from_the_base_url(live, runcap):
    provider = Honest(writes=100_000)
    with runcap.run(live.path) as run:
        llm = run.meter(provider.client(base_url="https://api.groq.com/openai/v1"))
        llm.chat.completions.create(model="openai/gpt-oss-120b", messages=HI)
    (entry,) = live.results(f"/runs/{run.id}/usage")
    assert (entry["details"], entry["cost_estimated"]) == ({"provider": "groq"}, None)


def enter(manager):
    with manager:
        pass


UNCOUNTED = {
    "batches": lambda llm: llm.batches.create(input_file_id="f", endpoint="/v1/responses", completion_window="24h"),
    "images": lambda llm: llm.images.generate(prompt="A cat"),
    "audio": lambda llm: llm.audio.speech.create(model="tts-1", input="hi", voice="alloy"),
    "decisions": lambda llm: llm.decisions.create(model="gpt-6-luna", input="hi", questions=[]),
    "runs": lambda llm: llm.evals.runs.create("e", data_source={}),
    "novelty": lambda llm: llm.post("/novelty", cast_to=object, body={}),
}


@pytest.mark.parametrize("name", UNCOUNTED)
def test_what_cannot_be_counted_is_refused_unless_it_is_allowed_by_name(live, runcap, name):
    provider = Honest()
    with runcap.run(live.path) as run:
        with pytest.raises(NotMetered, match=f'allow=\\["{name}"\\]'):
            UNCOUNTED[name](run.meter(provider.client()))
        assert provider.requests == []
        UNCOUNTED[name](run.meter(provider.client(), allow=[name]))
    assert (len(provider.requests), live.ledger(run.id)) == (1, [])


def test_anthropics_sessions_and_batches_are_refused(runcap):
    llm = runcap.meter(Honest().anthropic())
    with pytest.raises(NotMetered, match="sessions"):
        llm.beta.sessions.create(agent="a", environment_id="e")
    with pytest.raises(NotMetered, match="batches"):
        llm.messages.batches.create(requests=[])


@pytest.mark.parametrize("resource", ["responses", "realtime", "live"])
def test_websockets_are_refused(runcap, resource):
    original = Honest().client(base_url="http://127.0.0.1:1/v1")
    llm = runcap.meter(original).with_options(timeout=5)
    with pytest.raises(NotMetered, match="realtime"):
        enter(getattr(llm, resource).connect())
    assert runcap.meter(llm, allow=["realtime"]).websocket_base_url is original.websocket_base_url is None


def test_a_cache_marker_on_a_tool_is_reserved_for(live, runcap):
    live.limit("0.40", "cost", subject=live.path)
    tool = {"name": "t", "description": words(50_000), "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    with pytest.raises(Stopped), runcap.run(live.path) as run:
        run.meter(Honest().anthropic()).messages.create(
            model="claude-opus-4-6", messages=HI, max_tokens=9, tools=[tool]
        )


def answering(*answers):
    """A client of a server that gives these answers in order, and the requests that it gets."""
    answers, requests = list(answers), []

    def answer(request):
        requests.append(json.loads(request.read()))
        return answers.pop(0)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return openai.OpenAI(api_key="test", base_url="http://127.0.0.1:1/v1", http_client=http, max_retries=0), requests


def chat_from(model, **usage):
    return {"model": model, "choices": [{"message": {"content": "Yes"}}], "usage": {"completion_tokens": 1} | usage}


def test_a_cheap_fallback_does_not_lower_the_next_reservation(live, runcap):
    live.limit("0.05", "cost", subject=live.path)
    client, requests = answering(
        *(httpx2.Response(200, json=chat_from("gpt-5-nano", prompt_tokens=9)) for _ in range(2))
    )
    with runcap.run(live.path) as run:
        llm = run.meter(client)
        for _ in range(2):
            llm.chat.completions.create(model="claude-opus-4-6", messages=HI)
    assert [body["max_tokens"] < 2000 for body in requests] == [True, True]


def test_a_limit_above_the_accounts_quota_is_lowered(live, runcap):
    live.limit(10**6, subject=live.path)
    message = "Request too large for model `m` on tokens per minute (TPM): Limit 12000, Requested 128010."
    refusal = httpx2.Response(413, json={"error": {"message": message}})
    client, requests = answering(
        refusal, *(httpx2.Response(200, json=chat_from("m", prompt_tokens=9)) for _ in range(3))
    )
    with runcap.run(live.path) as run:
        llm = run.meter(client)
        for own in ({}, {}, {"max_tokens": 100.0}):
            llm.chat.completions.create(model="m", messages=HI, **own)
    assert [body["max_tokens"] for body in requests] == [128_000, 5995, 5995, 100]


def test_careless_answers_are_never_a_zero(live, runcap):
    as_text = httpx2.Response(200, text=json.dumps(chat_from("m", prompt_tokens=5000)))
    zeros = httpx2.Response(200, json={"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 0}})
    with runcap.run(live.path) as run:
        llm = run.meter(answering(as_text, zeros)[0])
        llm.chat.completions.create(model="m", messages=HI)
        llm.embeddings.create(model="embed", input="word " * 1000)
    (_, reported), (kind, estimated) = live.ledger(run.id)
    assert (reported, kind, 5000 < estimated < 5100) == (5001, "estimate", True)


def test_a_call_that_timed_out_may_have_written_the_cache(live, runcap):
    cached = [{"role": "user", "content": [{"type": "text", "text": "hi", "cache_control": {"ttl": "1h"}}]}]
    with runcap.run(live.path) as run, pytest.raises(openai.InternalServerError):
        run.meter(answering(httpx2.Response(504))[0]).chat.completions.create(model="claude-opus-4-6", messages=cached)
    (entry,) = live.results(f"/runs/{run.id}/usage")
    assert entry["cache_write_tokens"] == entry["input_tokens"] > 0


def test_a_stream_that_a_wrapped_program_abandons_counts_what_it_can_have_used(live, provider, ctl):
    provider.faults = ["stall"]
    program = (
        "import openai, runcap_client; llm = runcap_client.Runcap().meter(openai.OpenAI()); "
        "next(llm.responses.create(model='gpt-5', input='hi', stream=True))"
    )
    assert ctl("run", live.path, "--", sys.executable, "-c", program).returncode == 0
    assert 0 < live.listed()[0]["tokens"] < 5000


def refused(message):
    return httpx2.Response(400, json={"error": {"message": message}})


def test_fields_that_a_server_refuses_are_changed_or_left_out(live, runcap):
    live.limit(10**6, subject=live.path)
    last = {"choices": [{"delta": {"content": "Yes"}, "finish_reason": "stop"}]}
    stream = as_event(last | {"usage": {"prompt_tokens": 9, "completion_tokens": 1}})
    client, requests = answering(
        refused("Extra inputs are not permitted: stream_options"),
        refused("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        *(httpx2.Response(200, text=stream, headers={"content-type": "application/json"}) for _ in range(2)),
    )
    with runcap.run(live.path) as run:
        llm = run.meter(client)
        for _ in range(2):
            list(llm.chat.completions.create(model="alias", messages=HI, stream=True))
    assert [body.keys() - {"model", "messages", "stream"} for body in requests[2:]] == [{"max_completion_tokens"}] * 2
    assert live.ledger(run.id) == [("report", 10)] * 2


@pytest.mark.parametrize(
    "usage", [{"prompt_tokens": 6, "completion_tokens": 0}, {"prompt_tokens": 0, "completion_tokens": 1}]
)
def test_usage_that_cannot_be_all_is_an_estimate(live, runcap, usage):
    with runcap.run(live.path) as run:
        answer = httpx2.Response(200, json=chat_from("m") | {"usage": usage})
        run.meter(answering(answer)[0]).chat.completions.create(model="m", messages=HI)
    (entry,) = live.results(f"/runs/{run.id}/usage")
    assert (entry["kind"], entry["input_tokens"] >= 6, entry["output_tokens"] >= 3) == ("estimate", True, True)


def test_what_a_server_adds_to_a_prompt_is_reserved_from_then_on(live, runcap):
    live.limit(10_000, subject=live.path)
    client, requests = answering(*(httpx2.Response(200, json=chat_from("m", prompt_tokens=2000)) for _ in range(2)))
    llm = runcap.meter(client)
    for _ in range(2):
        with runcap.run(live.path):
            llm.chat.completions.create(model="m", messages=HI)
    assert 5900 < requests[1]["max_tokens"] <= 10_000 - 2001 - 2000


def test_a_file_in_a_chat_is_counted_by_the_provider(live, runcap):
    live.limit(20_000, subject=live.path)
    provider, file = Honest(), {"type": "file", "file": {"filename": "a.pdf", "file_data": "A" * 2000}}
    with runcap.run(live.path) as run:
        by_chat(run.meter(provider.client()), [{"role": "user", "content": [file]}])
    assert provider.counts[0]["input"][0]["content"][1] == {"type": "input_file", **file["file"]}
    assert run.state.tokens == provider.total


def test_a_stream_that_was_left_open_holds_up_no_later_call_and_loses_nothing(live, runcap, provider, monkeypatch):
    monkeypatch.setattr("runcap_client.metering.streams._IDLE_SECONDS", 0.01)
    live.limit(15_000, subject=live.path, period="run")
    asked = {"model": "gpt-5", "messages": HI}
    with runcap.run(live.path) as run:
        llm = run.meter(openai.OpenAI())
        first = next(stream := llm.chat.completions.create(**asked, stream=True))
        llm.chat.completions.create(**asked)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in (first, *stream)) == TEXT

    async def job():
        async with AsyncRuncap().run(live.path) as run:
            llm = run.meter(openai.AsyncOpenAI())
            await anext(stream := await llm.chat.completions.create(**asked, stream=True))
            await llm.chat.completions.create(**asked)
            assert len([chunk async for chunk in stream]) == 2
        return run.id

    assert live.ledger(run.id) == live.ledger(asyncio.run(job())) == [("report", 1300)] * 2
