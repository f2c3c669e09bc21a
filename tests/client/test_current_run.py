"""A client from `Runcap.meter` counts each call in the run that its thread or task is in."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest

import openai
import pytest
from runcap_client import AsyncRuncap, NoRun, Stopped

CALL = ("report", 1300)


def ask(llm, **options):
    return llm.responses.create(model="gpt-5", input="Hello", **options)


@pytest.fixture
def llm(runcap, provider):
    return runcap.meter(openai.OpenAI())


def test_a_call_outside_any_run_is_not_sent(live, runcap, provider, llm):
    with pytest.raises(NoRun, match="outside any run"):
        ask(llm)
    with pytest.raises(KeyError), runcap.run(live.path):
        raise KeyError
    with pytest.raises(NoRun):
        ask(llm)
    assert not provider.requests


def test_the_innermost_run_counts_unless_the_client_has_a_run_of_its_own(live, runcap, llm):
    with runcap.run(live.path) as outer:
        with runcap.run(live.path) as inner:
            ask(llm)
            ask(outer.meter(llm))
        ask(llm)
    assert (live.ledger(outer.id), live.ledger(inner.id)) == ([CALL] * 2, [CALL])


def test_a_stream_counts_in_the_run_that_opened_it(live, runcap, llm):
    with runcap.run(live.path) as outer:
        stream = ask(llm, stream=True)
        with runcap.run(live.path) as inner:
            list(stream)
    assert (live.ledger(outer.id), live.ledger(inner.id)) == ([CALL], [])


def test_a_thread_is_in_the_run_only_with_a_copy_of_its_context(live, runcap, llm):
    with runcap.run(live.path) as run, ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.copy_context().run, ask, llm).result()
        with pytest.raises(NoRun, match="copy_context"):
            pool.submit(ask, llm).result()
    assert live.ledger(run.id) == [CALL]


def test_a_stop_in_one_thread_leaves_the_other_alone(live, runcap, llm):
    both_are_in_runs = threading.Barrier(2, timeout=20)

    def work(stop):
        with runcap.run(live.path) as run:
            if stop:
                live.post(f"/runs/{run.id}/stop")
            both_are_in_runs.wait()
            try:
                ask(llm)
            finally:
                both_are_in_runs.wait()
        return live.ledger(run.id)

    with ThreadPoolExecutor(2) as pool:
        stopped, other = pool.submit(work, True), pool.submit(work, False)
    assert (isinstance(stopped.exception(), Stopped), other.result()) == (True, [CALL])


def test_a_task_that_outlives_its_run_is_stopped_and_bills_no_other(live, provider):
    async def main():
        async with AsyncRuncap() as runcap:
            llm, go = runcap.meter(openai.AsyncOpenAI()), asyncio.Event()

            async def late():
                await go.wait()
                await ask(llm)

            async with runcap.run(live.path):
                task = asyncio.create_task(late())
                await asyncio.to_thread(partial(ask, runcap.meter(openai.OpenAI())))
            async with runcap.run(live.path):
                go.set()
                with pytest.raises(Stopped):
                    await task

    asyncio.run(main())
    assert [run["tokens"] for run in live.listed()] == [1300, 0]


def test_under_runcapctl_every_thread_is_in_the_run_of_the_process(live, runcap, llm, monkeypatch):
    outer = live.start(live.path)
    monkeypatch.setenv("RUNCAP_RUN", outer["id"])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ask, llm).result()
    with runcap.run(live.path) as inner:
        ask(llm)
    assert (live.ledger(outer["id"]), live.ledger(inner.id)) == ([CALL], [CALL])


def test_generators_that_take_turns_in_a_thread_each_stay_in_their_own_run(live, runcap, llm):
    @contextmanager
    def through_a_helper():
        with runcap.run(live.path):
            yield

    def answers(block, calls):
        with block:
            for _ in range(calls):
                yield
                ask(llm)
            with through_a_helper():
                ask(llm)

    with runcap.run(live.path):
        for _ in zip_longest(answers(runcap.run(live.path), 2), answers(through_a_helper(), 3)):
            ask(llm)
        ask(llm)
    assert [run["tokens"] // 1300 for run in live.listed()] == [4, 2, 3, 1, 1]
    with pytest.raises(NoRun):
        ask(llm)


def test_so_do_asynchronous_generators_in_a_task(live, provider):
    async def answers(runcap, llm, calls):
        async with runcap.run(live.path):
            for _ in range(calls):
                yield
                await ask(llm)

    async def main():
        runcap = AsyncRuncap()
        llm = runcap.meter(openai.AsyncOpenAI())
        first, second = answers(runcap, llm, 1), answers(runcap, llm, 2)
        for generator in (first, second, first, second, second):
            await anext(generator, None)

    asyncio.run(main())
    assert [run["tokens"] for run in live.listed()] == [1300, 2600]
