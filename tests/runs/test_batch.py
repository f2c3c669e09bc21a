import random

import pytest

from tests.api import Api
from tests.factories import WorkspaceFactory

PATHS = {"call": "calls", "usage": "usage", "heartbeat": "heartbeat", "finish": "finish"}


def test_one_failing_command_does_not_fail_the_others(api):
    results = api.batch(
        {"op": "start", "workflow": "core/review", "id": "r"},
        {"op": "usage", "run": "missing", "model": "opus", "tokens": 1},
        {"op": "usage", "run": "r", "model": "opus", "tokens": -1},
        {"op": "explode"},
        7,
        {"op": "finish", "run": "r", "outcome": "completed", "report": {"model": "opus"}},
        {"op": "usage", "run": "r", "model": "opus", "tokens": 900},
    )
    assert [result["status"] for result in results] == [201, 404, 400, 400, 400, 400, 200]
    assert [results[n]["body"]["errors"][0]["attr"] for n in (2, 3, 5)] == ["tokens", "op", "report.tokens"]
    assert api.get("/runs/r").items() >= {"status": "running", "tokens": 900}.items()


def test_a_batch_holds_a_thousand_commands(api, django_assert_max_num_queries):
    api.limit(10**6)
    starts = [{"op": "start", "workflow": "core/review", "id": f"r{n}"} for n in range(1001)]
    assert api.refused(400, "POST", "/batch", {"commands": starts})["attr"] == "commands"
    assert {result["status"] for result in api.batch(*starts[:1000])} == {201}
    reports = [{"op": "usage", "run": f"r{n}", "id": f"u{n}", "model": "gpt", "tokens": 1} for n in range(1000)]
    with django_assert_max_num_queries(12):
        assert {result["body"]["tokens"] for result in api.batch(*reports)} == {1}


def random_command(rng):
    run, call = f"r{rng.randrange(25)}", rng.choice("abc")
    report = {"id": call, "model": rng.choice(["opus", "opus", "other"]), "tokens": rng.choice([0, 30, 30, 90])}
    start = {"op": "start", "id": run, "workflow": rng.choice(["core/review"] * 3 + ["docs/write"]), "payload": [run]}
    return rng.choice(
        [
            start,
            start,
            {"op": "call", "run": run, "id": call, "model": "opus", "estimated_tokens": 100},
            {"op": "usage", "run": run, **report},
            {"op": "heartbeat", "run": run},
            {"op": "finish", "run": run, "outcome": "completed", "report": rng.choice([None, report])},
        ]
    )


def limited_api():
    api = Api.of(WorkspaceFactory(name="Same", parallel_limit=5))
    api.workflow("core/review")
    api.workflow("docs/write")
    api.create("/models", slug="opus")
    api.limit(3, "parallel", "core")
    api.limit(1500)
    api.limit(200, period="run")
    api.limit(700, scope="model", subject="opus")
    api.limit(300, subject="docs", mode="monitor")
    return api


def without_limit_ids(value):
    if isinstance(value, list):
        return [without_limit_ids(item) for item in value]
    if isinstance(value, dict):
        return {name: without_limit_ids(item) for name, item in value.items() if not (name == "id" and "kind" in value)}
    return value


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_is_exactly_its_commands_sent_singly(db, clock, seed):
    rng = random.Random(seed)
    commands = [random_command(rng) for _ in range(200)]
    batched, single = limited_api(), limited_api()
    expected = []
    for command in commands:
        body = {name: value for name, value in command.items() if name not in ("op", "run")}
        path = f"/runs/{command['run']}/{PATHS[command['op']]}" if "run" in command else "/runs"
        response = single.request("POST", path, body)
        expected.append({"status": response.status_code, "body": response.json()})

    results = batched.batch(*commands[:120]) + batched.batch(*commands[120:])
    assert without_limit_ids(results) == without_limit_ids(expected)
    for path in ("/runs", "/limits"):
        assert without_limit_ids(batched.results(path)) == without_limit_ids(single.results(path))
