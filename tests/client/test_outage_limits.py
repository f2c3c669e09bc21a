"""During an outage the client holds every limit that it has heard of."""

import asyncio
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import openai
import pytest
import time_machine
from runcap_client import AsyncRuncap, Runcap, Skipped, Stopped

from tests.client.honest import Honest

HI = [{"role": "user", "content": "hi"}]
# It reserves 300 tokens at a time until it is stopped, and prints how many it used.
GREEDY = """
import sys, runcap_client.transport
runcap_client.transport._RECONNECT_PAUSES = ()
used = 0
try:
    with runcap_client.Runcap().run(sys.argv[1]) as run:
        for _ in range(100):
            run.call("opus", 300).report(tokens=300)
            used += 300
except (runcap_client.Stopped, runcap_client.Skipped):
    print(used)
"""


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def ask(llm):
    return llm.chat.completions.create(model="gpt-5", messages=HI)


def recover(live, gateway):
    """The last run, once all is delivered."""
    gateway.fault = None
    assert Runcap().flush() == 0
    return live.listed()[-1]


@pytest.mark.parametrize("period", ["run", "day"])
@pytest.mark.parametrize("calls_before", [0, 2])
def test_a_metered_run_uses_its_token_cap_and_no_more(live, gateway, period, calls_before):
    live.limit(10_000, subject=live.path, period=period)
    provider = Honest(writes=1200)
    with pytest.raises(Stopped, match="of 10,000 tokens"), Runcap().run(live.path) as run:  # noqa: PT012
        llm = run.meter(provider.client())
        for number in range(20):
            gateway.fault = "down" if number >= calls_before else None
            ask(llm)
    assert 8_700 <= provider.total <= 10_000
    seen = recover(live, gateway)
    assert (seen["status"], seen["reason"], seen["tokens"]) == ("failed", "stopped_by_limit", provider.total)


def test_one_endless_answer_is_cut_at_the_cap_in_asyncio_too(live, gateway):
    live.limit(10_000, subject=live.path, period="run")
    provider = Honest(writes=100_000)

    async def job():
        async with AsyncRuncap().run(live.path) as run:
            gateway.fault = "down"
            await ask(run.meter(provider.client(openai.AsyncOpenAI)))

    asyncio.run(job())
    assert 9_500 < provider.total == recover(live, gateway)["tokens"] <= 10_000


def test_agents_side_by_side_keep_to_a_cost_cap(live, gateway):
    limit, provider = live.limit("0.30", "cost", subject=live.path), Honest(writes=1200)
    runcap = Runcap()
    llm = runcap.meter(provider.client())
    with runcap.run(live.path):
        ask(llm)
        ask(llm)
    gateway.fault = "down"

    def agent(_):
        with suppress(Stopped, Skipped), runcap.run(live.path):
            for _ in range(20):
                ask(llm)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(agent, range(4)))
    recover(live, gateway)
    billed = (provider.input * Decimal("1.25") + provider.output * 10) / 10**6
    assert Decimal("0.28") < billed == Decimal(live.used(limit)) <= Decimal("0.30")


def test_cached_tokens_count_at_their_own_rate_and_under_the_name_that_answers(live, gateway):
    live.limit("0.10", "cost", subject=live.path, period="run")
    cached = {"input_tokens": 10_000, "cache_read_tokens": 10_000, "output_tokens": 0}  # half a cent
    with Runcap().run(live.path) as run:
        call = run.call("claude-opus-4-6", input_tokens=0, output_tokens=1)
        gateway.fault = "down"
        call.report("claude-opus-4-6-20260205", **cached)
        for _ in range(19):
            run.report("claude-opus-4-6", **cached)
        run.check()
        run.report("claude-opus-4-6", input_tokens=1, output_tokens=0)
        assert "$0.100005 of $0.10" in run.stopped.message
    seen = recover(live, gateway)
    assert (seen["cost"], seen["reason"]) == ("0.100005", "stopped_by_limit")


def test_a_price_that_was_never_heard_fails_open_and_says_so(live, gateway, caplog):
    live.limit("0.01", "cost", subject=live.path)
    with Runcap().run(live.path) as run:
        gateway.fault = "down"
        run.call("gpt-4.1-nano", 10**6).report(tokens=10**6)
        run.check()
    assert "has not heard the price of gpt-4.1-nano" in caplog.text


def test_a_models_limit_holds_for_that_model_only_and_a_monitored_one_for_none(live, gateway):
    model = live.create("/models", slug=f"{live.project}-llm")["slug"]
    live.limit(1000, scope="model", subject=model)
    live.limit(10, subject=live.path, mode="monitor")
    with Runcap().run(live.path) as run:
        run.report(model, tokens=600)
        gateway.fault = "down"
        run.call("opus", 5000).report(tokens=5000)
        run.call(model, 300).report(tokens=300)
        with pytest.raises(Stopped, match="900 of 1,000"):
            run.call(model, 300)
    assert recover(live, gateway)["reason"] == "stopped_by_limit"


def test_a_run_that_was_stopped_here_ends_failed_although_the_limit_was_raised(live, gateway):
    limit = live.limit(100, subject=live.path)
    with Runcap().run(live.path) as run:
        gateway.fault = "down"
        live.edit(limit, maximum=1000)
        with pytest.raises(Stopped):
            run.call("opus", 300)
    seen = recover(live, gateway)
    assert (seen["status"], seen["tokens"], "own figures" in seen["message"]) == ("failed", 0, True)
    with Runcap().run(live.path) as run:
        gateway.fault = "down"
        run.call("opus", 300).release()


def test_processes_that_start_during_the_outage_share_the_room(live, gateway, spawn):
    limit = live.limit(6500, subject=live.path)
    with Runcap().run(live.path) as run:
        run.report("opus", tokens=500)
    gateway.fault = "down"
    jobs = [spawn(sys.executable, "-c", GREEDY, live.path) for _ in range(3)]
    assert sum(int(job.communicate(timeout=60)[0]) for job in jobs) == 6000
    recover(live, gateway)
    assert live.used(limit) == 6500


def test_executions_are_counted_until_their_window_ends(live, gateway):
    limit = live.limit(2, "executions", live.path)
    for fault in (None, "down"):
        gateway.fault = fault
        with Runcap().run(live.path):
            pass
    with pytest.raises(Skipped, match="2 of 2 executions"), Runcap().run(live.path):
        pytest.fail("It ran.")
    with time_machine.travel(datetime.fromisoformat(limit["resets_at"])), Runcap().run(live.path):
        pass
    recover(live, gateway)
    assert live.used(limit) == 3


def test_runcapctl_ends_a_command_whose_reports_pass_its_cap(live, gateway, wrap_eagerly):
    live.limit(100, subject=live.path, period="run")
    report = json.dumps({"model": "gpt-5", "usage": {"prompt_tokens": 101}})
    job = wrap_eagerly(f"echo ready; read _; echo '{report}' | runcapctl usage; exec sleep 100")
    job.stdout.readline()
    gateway.fault = "down"
    errors = job.communicate("\n", timeout=60)[1]
    assert (job.returncode, "101 of 100 tokens" in errors) == (128 + signal.SIGTERM, True)
    assert recover(live, gateway)["reason"] == "stopped_by_limit"


@pytest.mark.parametrize("damage", ["no disk", "{", '{"limit 1": 5}', "[]"])
def test_the_cap_holds_whatever_the_disk_does(live, gateway, tmp_path, damage):
    live.limit(500, subject=live.path, period="run")
    if damage == "no disk":
        (tmp_path / "state").touch()
    with Runcap().run(live.path) as run:
        gateway.fault = "down"
        for file in tmp_path.glob("state/*/limits.json"):
            file.write_text(damage)
        run.call("opus", 300).report(tokens=300)
        with pytest.raises(Stopped):
            run.call("opus", 300)
