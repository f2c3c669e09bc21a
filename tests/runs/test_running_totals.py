"""Reports that give a session's total so far."""

from decimal import Decimal

import pytest

from apps.runs.models import LedgerEntry
from tests.runs.samples import agent, claude

OPUS = "claude-opus-4-8"


@pytest.fixture
def run(api):
    return api.start()


@pytest.fixture
def send(api, run):
    def send(format, usage, **fields):
        return api.post(f"/runs/{run['id']}/usage", **{"model": "opus", **fields}, format=format, usage=usage)

    return send


@pytest.fixture
def ledger(api, run):
    return lambda *names: [tuple(map(entry.get, names)) for entry in api.results(f"/runs/{run['id']}/usage")]


@pytest.fixture
def costs(ledger):
    return lambda: [(Decimal(cost), mark) for cost, mark in ledger("cost", "cost_estimated")]


def test_a_running_total_counts_by_its_growth(api, send, ledger):
    limit = api.limit(10_000)
    first, later = ({"session_id": "s", "modelUsage": {"opus": agent(*n)}} for n in ((1500, 250), (1700, 300)))
    totals = [send("claude-agent-sdk", usage, model=None)["tokens"] for usage in (first, later, later, first)]
    assert (totals, api.used(limit)) == ([1750, 2000, 2000, 2000], 2000)
    assert ledger("tokens", "input_tokens", "output_tokens") == [(1750, 1500, 250), (250, 200, 50)]


def test_each_session_and_model_has_its_own_total(send, ledger):
    send("claude-agent-sdk", {"opus": agent(100, 0)}, session="a")
    send("claude-agent-sdk", {"opus": agent(150, 0), "haiku": agent(7, 0)}, session="a")
    send("claude-agent-sdk", {"opus": agent(20, 0)}, session="b")
    assert ledger("model", "tokens") == [("opus", 100), ("opus", 50), ("haiku", 7), ("opus", 20)]


def test_running_totals_in_one_batch_and_in_a_finish(api, run):
    reports = [{"format": "claude-agent-sdk", "usage": {"opus": agent(tokens, 0)}} for tokens in (10, 30, 70)]
    api.batch(*({"op": "usage", "run": run["id"], **report} for report in reports[:2]))
    assert [api.finish(run, report=reports[2])["tokens"] for _ in range(2)] == [70, 70]


def test_any_of_a_totals_models_can_stop_the_run(api, send):
    api.create("/models", slug="small")
    api.limit(5, subject="small", scope="model")
    assert send("claude-agent-sdk", {"small": agent(7, 0), "large": agent(1, 0)})["status"] == "stopping"


def test_a_running_total_replaces_its_reservation(api, run, send):
    limit = api.limit(10_000)
    api.call(run, "turn", 5000)
    send("claude-agent-sdk", {"opus": agent(100, 0)}, id="turn")
    assert (api.used(limit), api.standing(limit)["reserved"]) == (100, 0)


def test_a_voided_total_stays_void_and_hides_no_later_one(api, run):
    mistake = api.report(run, 10**9, session="s")["report_id"]
    api.post(f"/runs/{run['id']}/usage/{mistake}/void", reason="A bug")
    assert [api.report(run, tokens, session="s")["tokens"] for tokens in (10**9, 40)] == [0, 40]


def void(api, run, answer):
    api.post(f"/runs/{run['id']}/usage/{answer['report_id']}/void", reason="A bug")


@pytest.mark.parametrize(
    ("steps", "tokens"),
    [
        ([100, "void", 150], 50),
        ([100, 150, "void", 150, 100, 180], 130),
        ([100, 10**9, "void", 140, 10**9, 160], 160),
        ([1000, "void", 40, 900, 1100], 1100),
        ([100, 10**9, 140, "void second", 160], 160),
    ],
)
def test_later_totals_do_not_bring_back_what_was_voided(api, run, steps, tokens):
    answers = []
    for step in steps:
        if isinstance(step, str):
            void(api, run, answers[1 if step == "void second" else -1])
        else:
            answers.append(api.report(run, step, session="s"))
    assert answers[-1]["tokens"] == tokens


def test_growth_after_a_void_keeps_its_parts(api, run, send, ledger):
    void(api, run, send("anthropic", claude(100, 10), session="s"))
    send("anthropic", claude(130, 15), session="s")
    assert ledger("input_tokens", "output_tokens")[-1] == (30, 5)


def test_a_series_whose_entries_do_not_store_their_total_goes_on(send, ledger):
    for usage in (claude(100, 10), claude(130, 15)):
        send("anthropic", usage, session="s")
    LedgerEntry.objects.update(details=None)
    for usage in (claude(130, 15), claude(200, 20)):
        send("anthropic", usage, session="s")
    assert ledger("input_tokens", "output_tokens") == [(100, 10), (30, 5), (70, 5)]


def test_a_model_has_one_total_with_and_without_its_context_suffix(send, ledger):
    send("claude-agent-sdk", {"opus[1m]": agent(100, 0)})
    send("claude-agent-sdk", {"opus": agent(150, 0)})
    send("claude-agent-sdk", {"opus": agent(150, 0), "opus[1m]": agent(7, 0)})
    assert ledger("model", "tokens") == [("opus", 100), ("opus", 50), ("opus", 7)]


def for_an_hour(tokens, **more):
    return claude(0, 0, 0, tokens, cache_creation={"ephemeral_1h_input_tokens": tokens}, **more)


def audio(tokens):
    return {"prompt_tokens": tokens, "completion_tokens": 0, "prompt_tokens_details": {"audio_tokens": tokens}}


@pytest.mark.parametrize(
    ("model", "format", "usage_of"),
    [
        (OPUS, "anthropic", lambda n: for_an_hour(1000 * n)),
        (OPUS, "anthropic", lambda n: claude(1000, 0, server_tool_use={"web_search_requests": n})),
        ("gpt-4o-audio-preview", "openai", lambda n: audio(1000 * n)),
        ("whisper-1", "openai", lambda n: {"seconds": 60 * n}),
    ],
    ids=["one-hour writes", "searches", "audio tokens", "seconds"],
)
def test_the_details_of_a_total_count_by_their_growth(send, costs, model, format, usage_of):
    send(format, usage_of(3), model=model)
    for n in (1, 3, 3, 2):
        send(format, usage_of(n), model=model, session="s")
    (whole, mark), *growth = costs()
    assert (len(growth), sum(cost for cost, _ in growth), {its for _, its in growth}) == (2, whole, {mark})


def result(figures, **fields):
    return {"type": "result", "session_id": "s", "modelUsage": {OPUS: figures}, **fields}


WRITES = agent(0, 0, 0, 100_000)


@pytest.mark.parametrize(
    ("message", "cost", "mark"),
    [
        (result(WRITES | {"cacheCreationEphemeral1hInputTokens": 100_000}), "1", None),
        (result(WRITES | {"cacheCreationEphemeral1hInputTokens": 0}), "0.625", None),
        (result(WRITES, usage=for_an_hour(100_000)), "1", None),
        (result(WRITES, usage=for_an_hour(40_000)), "0.775", "incomplete"),
        (result(WRITES, usage=claude(0, 0, 0, 100_000)), "0.625", "incomplete"),
        (result(WRITES, usage="?"), "0.625", "incomplete"),
        ({OPUS: WRITES}, "0.625", "incomplete"),
        (result(agent(100_000, 0), usage=claude(100_000, 0, speed="fast")), "1", None),
        (result(agent(100_000, 0), usage=claude(60_000, 0, speed="fast")), "1", "incomplete"),
        (result(agent(100_000, 0), usage=claude(100_000, 0), fast_mode_state="cooldown"), "0.5", "incomplete"),
        (result(agent(100_000, 0), usage=claude(100_000, 0, inference_geo="us")), "0.55", None),
    ],
)
def test_a_result_is_priced_as_it_shows_and_marked_where_it_does_not(send, costs, message, cost, mark):
    send("claude-agent-sdk", message)
    assert costs() == [(Decimal(cost), mark)]


def test_each_turn_settles_its_own_cache_writes(send, costs):
    for total in (100_000, 200_000):
        send("claude-agent-sdk", result(agent(0, 0, 0, total), usage=for_an_hour(100_000)))
    assert costs() == [(1, None)] * 2


def test_a_resumed_or_forked_session_counts_only_what_it_adds(send):
    def totals(opus, added, index):
        models = {"modelUsage": {OPUS: agent(opus, 0), "haiku": agent(70, 0)}}
        return result({}, model_usage_since_last_result={OPUS: agent(added, 0)}, result_index=index) | models

    messages = [totals(1100, 100, 0), totals(1100, 100, 0), totals(1150, 20, 2)]
    assert [send("claude-agent-sdk", message)["tokens"] for message in messages] == [100, 100, 150]


def test_a_later_result_alone_counts_the_turns_before_it(send):
    assert (
        send("claude-agent-sdk", result(agent(90, 0), model_usage_since_last_result={}, result_index=1))["tokens"] == 90
    )


def test_messages_that_were_reported_on_their_own_are_left_out_of_the_growth(api, run, send):
    messages = [result(agent(n, 0), already_reported={OPUS: agent(100, 0)}) for n in (100, 100, 230)]
    assert [send("claude-agent-sdk", message)["tokens"] for message in messages] == [0, 0, 30]
    bad = {"format": "claude-agent-sdk", "usage": result(agent(1, 1), already_reported=[1])}
    assert api.refused(400, "POST", f"/runs/{run['id']}/usage", bad)["attr"] == "usage.already_reported"
