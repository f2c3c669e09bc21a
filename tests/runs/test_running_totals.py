"""Reports that give a session's total so far."""

import pytest

from tests.runs.test_formats import agent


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
