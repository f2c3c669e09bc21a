"""Two real servers on one database, and many callers at once."""

import random
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.api import Api
from tests.processes import new_installation
from tests.system.races.bursts import burst_of_triggers
from tests.threads import at_once


def runners_that_reserve(apis):
    """Returns what the limit shows and what the runners really spent, of a budget of 100,000."""
    limit = apis[0].limit(100_000)

    def spend(api, n):
        rng, run, spent = random.Random(n), api.start(), 0
        for call in range(2000):
            estimate = rng.randint(1000, 6000)
            directive = api.call(run, f"c{call}", estimate)["directive"]
            if directive == "stop":
                return spent
            if directive == "go":
                tokens = estimate - rng.choice([0, 0, 500])
                api.report(run, tokens, f"c{call}")
                spent += tokens
        raise RuntimeError("never told to stop")

    spent = sum(at_once(apis, 32, spend))
    return apis[1].standing(limit), spent


@pytest.mark.parametrize(("kind", "rest"), [("parallel", "on_hold"), ("executions", "skipped")])
def test_of_200_triggers_with_room_for_10_exactly_10_start(apis, kind, rest):
    assert burst_of_triggers(apis, kind) == ({"running": 10, rest: 190}, 10)


def test_32_runners_that_reserve_never_pass_the_budget(apis):
    standing, spent = runners_that_reserve(apis)
    assert 94_000 < spent <= 100_000
    assert (standing["used"], standing["reserved"]) == (spent, 0)


@pytest.mark.slow
def test_both_races_are_lost_without_the_lock():
    with new_installation(program=[sys.executable, Path(__file__).with_name("without_lock.py")]) as installation:
        servers = [installation.serve("--workers", "1", "--no-jobs") for _ in range(2)]

        def fresh_apis():
            key = installation.new_workspace()
            apis = [Api(key, server) for server in servers]
            apis[0].workflow()
            return apis

        def is_ever_lost(race):
            for _ in range(10):
                # Without the lock both servers may also write the same row, and fail. That shows no overspending.
                with suppress(AssertionError):
                    if race(fresh_apis()):
                        return True
            return False

        assert is_ever_lost(lambda apis: burst_of_triggers(apis)[0]["running"] > 10)
        assert is_ever_lost(lambda apis: runners_that_reserve(apis)[1] > 100_000)


def test_200_reports_at_once_all_count(apis):
    limit, run = apis[0].limit(10**6), apis[0].start()
    at_once(apis, 200, lambda api, _: api.report(run, 10))
    assert apis[0].used(limit) == apis[1].run(run)["tokens"] == 2000


def test_of_ten_reservations_with_room_for_one_exactly_one_goes(apis):
    apis[0].limit(200_000)
    runs = [apis[0].start() for _ in range(10)]
    apis[0].report(runs[0], 150_000)
    answers = at_once(apis, 10, lambda api, n: api.call(runs[n], "c", 30_000))
    assert Counter(answer["directive"] for answer in answers) == {"go": 1, "wait": 9}


def test_a_trigger_delivered_to_many_runners_starts_for_one(apis):
    def trigger(api, n):
        return api.request("POST", "/runs", {"workflow": "core/review", "id": "r", "runner": f"p{n}"}).status_code

    assert Counter(at_once(apis, 40, trigger)) == {201: 1, 409: 39}


def test_finishes_at_once_pass_each_slot_on_once_and_in_order(apis):
    limit = apis[0].limit(20, "parallel", "core")
    runs = [result["body"] for result in apis[0].batch(*[{"op": "start", "workflow": "core/review"}] * 60)]
    at_once(apis, 40, lambda api, n: api.finish(runs[n // 2]))
    statuses = [run["status"] for run in reversed(apis[1].results("/runs"))]
    assert (statuses, apis[0].used(limit)) == (["completed"] * 20 + ["running"] * 20 + ["on_hold"] * 20, 20)


def test_an_edit_through_one_process_holds_for_the_next_request_through_another(apis):
    limit = apis[0].limit(0)
    for maximum, status in [(0, "skipped"), (1, "running")] * 5:
        apis[0].edit(limit, maximum=maximum)
        assert apis[1].start()["status"] == status


def test_the_same_limit_created_at_once_exists_once(apis):
    body = {"kind": "tokens", "scope": "workspace", "period": "day", "maximum": 5}
    assert Counter(at_once(apis, 10, lambda api, _: api.request("POST", "/limits", body).status_code)) == {
        201: 1,
        409: 9,
    }
