"""The real agent frameworks, against a local provider and a real Runcap. Each answer uses 1,300 tokens."""

import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelError
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableLambda, RunnableParallel
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import AzureChatOpenAI, AzureOpenAI, AzureOpenAIEmbeddings, ChatOpenAI, OpenAI, OpenAIEmbeddings
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from runcap_client import AsyncRuncap, NoRun, NotMetered, Stopped

from tests.client.agent_provider import AgentHandler, ClosingAgentHandler
from tests.client.provider import TEXT

GPT, CLAUDE = "gpt-5.5", "claude-opus-4-6"
CALL = ("report", 1300)


@pytest.fixture(autouse=True)
def _closing_provider(provider, only_loopback):
    provider.RequestHandlerClass = ClosingAgentHandler


@pytest.fixture
def counts(live, runcap):
    """A run, which must count this many calls, each once and exactly."""

    @contextmanager
    def counts(calls):
        with runcap.run(live.path) as run:
            yield run
        assert live.ledger(run.id) == [CALL] * calls

    return counts


@pytest.fixture
def stops(live, runcap, provider):
    """A run that is stopped once the provider has had `after` requests. It must raise Stopped, and send no more."""

    @contextmanager
    def stops(after=0):
        provider.requests.clear()
        with runcap.run(live.path) as run:

            def stop_if_due():
                if len(provider.requests) == after:
                    live.post(f"/runs/{run.id}/stop", message="Enough")

            provider.on_request = stop_if_due
            stop_if_due()
            with pytest.raises(Stopped, match="Enough"):
                yield run
        assert len(provider.requests) == after

    return stops


def finish(result):
    return asyncio.run(result) if asyncio.iscoroutine(result) else result


class AgentsSdk:
    def __init__(self, meter, kind=agents.OpenAIResponsesModel, **options):
        self.agent = agents.Agent(name="helper", model=kind(GPT, meter(openai.AsyncOpenAI())), **options)

    def sync(self, model=None):
        return agents.Runner.run_sync(self.agent, "hi", run_config=agents.RunConfig(model=model)).final_output

    async def call(self):
        return (await agents.Runner.run(self.agent, "hi")).final_output

    async def stream(self):
        result = agents.Runner.run_streamed(self.agent, "hi")
        async for _ in result.stream_events():
            pass
        return result.final_output


class LangChain:
    def __init__(self, runnable):
        self.chain = runnable | StrOutputParser()

    def sync(self):
        return self.chain.invoke("hi")

    def sync_stream(self):
        return "".join(self.chain.stream("hi"))

    async def call(self):
        return await self.chain.ainvoke("hi")

    async def stream(self):
        return "".join([text async for text in self.chain.astream("hi")])

    def batch(self):
        return self.chain.batch(["a", "b"])

    async def abatch(self):
        return await self.chain.abatch(["a", "b"])

    async def events(self):
        return [event async for event in self.chain.astream_events("hi")]


class PydanticAi:
    def __init__(self, model, **options):
        self.agent = pydantic_ai.Agent(model, **options)

    def sync(self, model=None):
        return self.agent.run_sync("hi", model=model).output

    def sync_stream(self):
        return self.agent.run_stream_sync("hi").get_output()

    async def call(self):
        return (await self.agent.run("hi")).output

    async def stream(self):
        async with self.agent.run_stream("hi") as result:
            return await result.get_output()


def pydantic_gpt(meter, kind=OpenAIResponsesModel, name=GPT):
    return kind(name, provider=OpenAIProvider(openai_client=meter(openai.AsyncOpenAI(max_retries=0))))


def pydantic_claude(meter):
    return AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=meter(anthropic.AsyncAnthropic())))


AGENTS = {
    "agents responses": AgentsSdk,
    "agents chat": partial(AgentsSdk, kind=agents.OpenAIChatCompletionsModel),
    "langchain chat": lambda meter: LangChain(meter(ChatOpenAI(model=GPT))),
    "langchain responses": lambda meter: LangChain(meter(ChatOpenAI(model=GPT, use_responses_api=True))),
    "langchain anthropic": lambda meter: LangChain(meter(ChatAnthropic(model=CLAUDE))),
    "pydantic responses": lambda meter: PydanticAi(pydantic_gpt(meter)),
    "pydantic chat": lambda meter: PydanticAi(pydantic_gpt(meter, OpenAIChatModel)),
    "pydantic anthropic": lambda meter: PydanticAi(pydantic_claude(meter)),
}
every_agent = pytest.mark.parametrize("build", AGENTS.values(), ids=AGENTS)


def ways_of(agent):
    """Each way to ask it, as a blocking function."""
    found = [getattr(agent, name) for name in ("sync", "sync_stream", "call", "stream") if hasattr(agent, name)]
    return [lambda way=way: finish(way()) for way in found]


@every_agent
def test_the_defaults_pass_under_a_dollar_and_each_call_counts_once(live, runcap, counts, build):
    live.limit("1", "cost", live.path)
    for ask in ways_of(build(runcap.meter)):
        with counts(1):
            assert ask() == TEXT


@every_agent
def test_a_stop_reaches_the_caller_and_so_does_the_lack_of_a_run(runcap, stops, build):
    for ask in ways_of(build(runcap.meter)):
        with pytest.raises(NoRun):
            ask()
        with stops():
            ask()


@pytest.fixture
def in_threads(provider, counts):
    """Three runs at once, each in a thread of its own, ask in each of these ways."""
    provider.RequestHandlerClass = AgentHandler
    provider.on_request = partial(threading.Barrier(3).wait, 20)

    def work(ways):
        with counts(len(ways)):
            assert {ask() for ask in ways} == {TEXT}

    with ThreadPoolExecutor(3) as pool:
        yield lambda *ways: list(pool.map(work, [ways] * 3))


@every_agent
def test_runs_in_threads_share_an_agent(runcap, in_threads, build):
    agent = build(runcap.meter)
    if isinstance(agent, LangChain):
        in_threads(agent.sync, agent.sync_stream)
    else:  # each thread has an event loop of its own, and so needs a client of its own
        in_threads(*[lambda: agent.sync(build(runcap.meter).agent.model)] * 2)


@every_agent
def test_runs_in_threads_share_an_agent_and_its_event_loop(runcap, in_threads, build):
    agent, loop = build(runcap.meter), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        in_threads(
            lambda: asyncio.run_coroutine_threadsafe(agent.call(), loop).result(),
            lambda: asyncio.run_coroutine_threadsafe(agent.stream(), loop).result(),
        )
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


@every_agent
def test_runs_in_tasks_share_an_agent(live, provider, build):
    runcap = AsyncRuncap()
    agent = build(runcap.meter)
    provider.RequestHandlerClass = AgentHandler
    provider.on_request = partial(threading.Barrier(6).wait, 20)

    async def work(ways):
        async with runcap.run(live.path) as run:
            assert set(await asyncio.gather(*(way() for way in ways))) == {TEXT}
        return live.ledger(run.id)

    async def main():
        async with runcap:
            return await asyncio.gather(*map(work, ([agent.call], [agent.stream] * 2, [agent.call] * 3)))

    assert asyncio.run(main()) == [[CALL] * calls for calls in (1, 2, 3)]


def agents_sdk_with_tools(meter, **options):
    llm = meter(openai.OpenAI())

    @agents.function_tool(**options)
    def look_up(input: str) -> str:
        return llm.responses.create(model=GPT, input=input).output_text

    return [look_up, AgentsSdk(meter).agent.as_tool("expert", "Knows more.", **options)]


def pydantic_tools(meter):
    llm, expert = meter(openai.OpenAI()), PydanticAi(pydantic_gpt(meter))

    def look_up(input: str) -> str:
        return llm.responses.create(model=GPT, input=input).output_text

    async def ask_expert(input: str) -> str:
        return await expert.call()

    return [look_up, ask_expert]


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda meter: AgentsSdk(meter, tools=agents_sdk_with_tools(meter)), id="agents"),
        pytest.param(
            lambda meter: AgentsSdk(meter, tools=agents_sdk_with_tools(meter, failure_error_function=None)),
            id="agents, raising",
        ),
        pytest.param(lambda meter: PydanticAi(pydantic_gpt(meter), tools=pydantic_tools(meter)), id="pydantic"),
    ],
)
def test_a_blocking_tool_and_an_agent_as_a_tool_are_in_the_run(runcap, counts, stops, build):
    for ask in ways_of(build(runcap.meter)):
        with counts(4):
            assert ask() == TEXT
        with stops(after=1):
            ask()


def test_the_agents_sdk_does_not_retry_a_stop(runcap, stops):
    policies, decisions = agents.retry_policies, []
    usual = policies.any(policies.provider_suggested(), policies.network_error(), policies.http_status([429, 500]))

    async def policy(context):
        decisions.append(await usual(context))
        return decisions[-1]

    settings = agents.ModelSettings(retry=agents.ModelRetrySettings(max_retries=3, policy=policy))
    for ask in ways_of(AgentsSdk(runcap.meter, model_settings=settings)):
        with stops():
            ask()
    assert [decision.retry for decision in decisions] == [False] * 3


def test_the_agents_sdks_websocket_is_refused(runcap, provider, counts):
    for ask in ways_of(AgentsSdk(runcap.meter, agents.OpenAIResponsesWSModel)):
        with counts(0), pytest.raises(NotMetered, match="WebSocket"):
            ask()
    assert not provider.requests


def test_pydantics_websocket_is_refused(runcap, provider, counts):
    agent = PydanticAi(pydantic_gpt(runcap.meter), model_settings={"openai_transport": "websocket"})
    with counts(0), pytest.raises(NotMetered, match="WebSocket"):
        agent.sync()
    assert not provider.requests


def test_pydantics_fallback_is_counted_and_does_not_hide_a_stop(runcap, live, stops):
    broken = pydantic_gpt(runcap.meter, name="broken")
    for ask in ways_of(PydanticAi(FallbackModel(broken, pydantic_claude(runcap.meter)))):
        with runcap.run(live.path) as run:
            assert ask() == TEXT
        assert sum(tokens for _, tokens in live.ledger(run.id)) == 1300
        with stops(after=1):
            ask()
    for ask in ways_of(PydanticAi(FallbackModel(broken, pydantic_claude(lambda client: client)))):
        with stops():
            ask()


def weather(city: str) -> str:
    """Tells the weather."""


def test_langchains_wrappers_are_metered_through(runcap, provider, counts):
    gpt, claude = ChatOpenAI(model=GPT), ChatAnthropic(model=CLAUDE)
    azure = AzureChatOpenAI(azure_endpoint=provider.url, azure_deployment="mine", api_version="1", base_url=None)
    prompt = ChatPromptTemplate([("user", "{text}")])
    for runnable in (
        runcap.meter(azure),
        runcap.meter(prompt | gpt.bind_tools([weather]).with_retry()),
        runcap.meter(claude.bind_tools([weather]).with_fallbacks([gpt])),
        runcap.meter(claude).bind_tools([weather]),
        runcap.meter(runcap.meter(claude)),
    ):
        with counts(4):
            assert [ask() for ask in ways_of(LangChain(runnable))] == [TEXT] * 4
    with counts(0):  # the originals are as they were
        assert (gpt.invoke("hi").text, claude.invoke("hi").text) == (TEXT, TEXT)


@pytest.mark.parametrize("model", [partial(ChatOpenAI, model=GPT), partial(ChatAnthropic, model=CLAUDE)])
def test_langchains_structured_output_and_configurable_fields_stay_metered(runcap, counts, model):
    structured = model().with_structured_output(weather, method="function_calling", include_raw=True)
    configurable = runcap.meter(model()).configurable_fields(max_tokens=ConfigurableField("most"))
    for runnable in (runcap.meter(structured), configurable.with_config(most=2000)):
        with counts(2):
            runnable.invoke("hi")
            asyncio.run(runnable.ainvoke("hi"))


def test_langchains_own_threads_and_tasks_are_in_the_run(runcap, counts):
    gpt, claude = runcap.meter(ChatOpenAI(model=GPT)), runcap.meter(ChatAnthropic(model=CLAUDE))

    async def main():
        await gpt.abatch(["a", "b"])
        await RunnableLambda(lambda text: claude.invoke(text)).ainvoke("hi")
        return [event async for event in gpt.astream_events("hi")]

    with counts(8):
        gpt.batch(["a", "b"])
        RunnableParallel(gpt=gpt, claude=claude).invoke("hi")
        asyncio.run(main())


def test_langchains_embeddings(runcap, counts):
    embeddings = runcap.meter(OpenAIEmbeddings(check_embedding_ctx_length=False))  # or tiktoken downloads its tables
    with counts(2):
        assert embeddings.embed_query("hi") == asyncio.run(embeddings.aembed_query("hi")) == [0.5]


def test_langchains_cache_hits_and_calls_reported_by_hand_count_nothing_more(runcap, counts, caplog):
    cached, plain = runcap.meter(ChatOpenAI(model=GPT, cache=InMemoryCache())), type("Plain", (ChatOpenAI,), {})()
    with counts(1):
        assert cached.invoke("hi").text == cached.invoke("hi").text == asyncio.run(cached.ainvoke("hi")).text
    with counts(1) as run, run.call(GPT, 2000) as call:
        call.report(tokens=plain.invoke("hi").usage_metadata["total_tokens"])
    assert "not metered" not in caplog.text
    with counts(2) as run:
        for _ in range(2):
            run.report(GPT, tokens=plain.invoke("hi").usage_metadata["total_tokens"])
    assert caplog.text.count("A Plain that is not metered") == 1
    with counts(0):
        type("Foreign", (FakeListChatModel,), {})(responses=["No."]).invoke("hi")
    assert "A Foreign that is not metered" in caplog.text


def test_meter_refuses_what_it_cannot_meter_in_langchain(runcap):
    gpt, fake = ChatOpenAI(model=GPT), FakeListChatModel(responses=["No."])
    for runnable, message in (
        (fake, "FakeListChatModel.*run.call"),
        (gpt.with_fallbacks([fake]), "FakeListChatModel.*run.call"),
        (gpt | RunnableLambda(lambda answer: gpt.invoke([answer])), "its function calls a model"),
        (InMemoryVectorStore(OpenAIEmbeddings()).as_retriever() | gpt, "VectorStoreRetriever"),
        (gpt.configurable_alternatives(ConfigurableField("llm"), other=lambda: gpt), "alternatives"),
        (StrOutputParser(), "no model"),
    ):
        with pytest.raises(TypeError, match=message):
            runcap.meter(runnable)


def test_a_half_metered_langchain_model_is_refused_where_it_would_not_count(runcap, provider, counts):
    meter = runcap.meter
    for model, counted in (
        (ChatOpenAI(model=GPT, client=meter(openai.OpenAI()).chat.completions), (0, 1)),
        (ChatOpenAI(model=GPT, async_client=meter(openai.AsyncOpenAI()).chat.completions), (2, 3)),
        (ChatAnthropic(model=CLAUDE, max_tokens=2000, client=meter(anthropic.Anthropic())), (0, 1)),
        (ChatAnthropic(model=CLAUDE, max_tokens=2000, async_client=meter(anthropic.AsyncAnthropic())), (2, 3)),
    ):
        with counts(2):
            for number, ask in enumerate(ways_of(LangChain(model))):
                if number in counted:
                    assert ask() == TEXT
                else:
                    with pytest.raises(NotMetered, match=rf"meter\({type(model).__name__}\(\.\.\.\)\)"):
                        ask()
        if 0 not in counted:
            with counts(0), pytest.raises(NotMetered):
                list(model.stream_events("hi", version="v3").text)
        with counts(4):
            assert [ask() for ask in ways_of(LangChain(meter(model)))] == [TEXT] * 4
    assert len(provider.requests) == 24


def embedding_calls(model):
    """The blocking ones, and those for asyncio."""
    return (
        [lambda: model.embed_query("hi"), lambda: model.embed_documents(["hi"])],
        [lambda: model.aembed_query("hi"), lambda: model.aembed_documents(["hi"])],
    )


def completion_calls(model):
    chain = LangChain(model)
    return (
        [chain.sync, chain.sync_stream, lambda: model.batch(["hi"])],
        [chain.call, chain.stream, lambda: model.abatch(["hi"])],
    )


@pytest.mark.filterwarnings("ignore:deprecated")  # the Completions API
@pytest.mark.parametrize("kind", [OpenAIEmbeddings, AzureOpenAIEmbeddings, OpenAI, AzureOpenAI])
def test_half_metered_embeddings_and_completion_models_are_refused_too(runcap, provider, counts, kind):
    is_embeddings = issubclass(kind, OpenAIEmbeddings)
    resource, calls_of = ("embeddings", embedding_calls) if is_embeddings else ("completions", completion_calls)
    options = {"check_embedding_ctx_length": False} if is_embeddings else {}
    if "Azure" in kind.__name__:
        options |= {"azure_endpoint": provider.url, "api_version": "1", "base_url": None}
    for field, sdk in (("client", openai.OpenAI), ("async_client", openai.AsyncOpenAI)):
        model = kind(**options, **{field: getattr(runcap.meter(sdk()), resource)})
        counted, refused = calls_of(model)[:: 1 if field == "client" else -1]
        provider.requests.clear()
        with counts(len(counted)):
            for call in counted:
                finish(call())
            for call in refused:
                with pytest.raises(NotMetered, match=rf"meter\({kind.__name__}\(\.\.\.\)\)"):
                    finish(call())
        assert len(provider.requests) == len(counted)
        with counts(2 * len(counted)):
            for calls in calls_of(runcap.meter(model)):
                for call in calls:
                    finish(call())


@pytest.mark.filterwarnings("ignore:deprecated")  # the Completions API
def test_a_completion_model_still_tells_the_programs_own_callbacks(runcap, counts):
    prompts = []

    class Listener(BaseCallbackHandler):
        def on_llm_start(self, _, started, **__):
            prompts.extend(started)

    with counts(1):
        asyncio.run(runcap.meter(OpenAI()).ainvoke("hi", {"callbacks": [Listener()]}))
    assert prompts == ["hi"]


@pytest.mark.parametrize(
    "fallback",
    [
        pytest.param(partial(ChatAnthropic, model=CLAUDE), id="not metered"),
        pytest.param(partial(FakeListChatModel, responses=["No."]), id="another provider"),
        pytest.param(lambda: RunnableLambda(lambda _: "No.").with_config(run_name="sorry"), id="no model"),
    ],
)
def test_no_langchain_fallback_goes_on_after_a_stop(runcap, stops, fallback, recwarn):
    gpt = runcap.meter(ChatOpenAI(model=GPT))
    for way in ("sync", "sync_stream", "call", "stream", "batch", "abatch", "events"):
        with stops():
            finish(getattr(LangChain(gpt.with_fallbacks([fallback()])), way)())
    gc.collect()
    assert not [warning for warning in recwarn if "never awaited" in str(warning.message)]


def test_a_stop_at_langchains_fallback_is_not_hidden_by_the_first_error(runcap, stops):
    chain = runcap.meter(ChatOpenAI(model="broken", max_retries=0).with_fallbacks([ChatAnthropic(model=CLAUDE)]))
    for ask in ways_of(LangChain(chain)):
        with stops(after=1):
            ask()


def test_a_stop_is_an_error_that_langchains_agents_do_not_retry(live, runcap):
    gpt = runcap.meter(ChatOpenAI(model=GPT))
    with runcap.run(live.path) as run:
        live.post(f"/runs/{run.id}/stop")
        for _refused_by in ("the server", "the callback"):
            with pytest.raises(Stopped) as stop:
                gpt.invoke("hi")
            assert isinstance(stop.value, ModelError)
            assert not stop.value.is_retryable


def test_langchain_still_parses_the_answer_that_was_paid_for(live, runcap, provider, counts):
    agent = LangChain(runcap.meter(ChatOpenAI(model=GPT).with_fallbacks([ChatAnthropic(model=CLAUDE)])))
    with counts(1) as run:
        provider.on_request = lambda: live.post(f"/runs/{run.id}/stop")
        assert (agent.sync(), bool(run.stopped)) == (TEXT, True)


def test_no_langchain_fallback_goes_on_in_the_stopped_run_of_the_process(live, runcap, provider, monkeypatch):
    run = live.start(live.path)
    monkeypatch.setenv("RUNCAP_RUN", run["id"])
    chain = runcap.meter(ChatOpenAI(model=GPT)).with_fallbacks([ChatAnthropic(model=CLAUDE)])
    live.post(f"/runs/{run['id']}/stop")
    with pytest.raises(Stopped):
        chain.invoke("hi")
    assert not provider.requests


def test_the_client_imports_no_framework_and_guards_one_that_is_imported_later(live):
    program = """
import asyncio, sys, openai, runcap_client
llm = runcap_client.Runcap().meter(openai.OpenAI())
assert not {"agents", "langchain_core", "pydantic_ai"} & set(sys.modules)

from langchain_openai import ChatOpenAI, OpenAIEmbeddings
embeddings = OpenAIEmbeddings(client=llm.embeddings, check_embedding_ctx_length=False)
for call in (embeddings.aembed_query, ChatOpenAI(client=llm.chat.completions).ainvoke):
    try:
        asyncio.run(call("hi"))
    except runcap_client.NotMetered:
        continue
    sys.exit("It was sent.")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
