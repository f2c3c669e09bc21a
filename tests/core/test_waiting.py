import asyncio
import threading
from concurrent.futures import as_completed

import pytest

from apps.core import waiting
from apps.workspaces.models import ApiKey, Grant
from apps.workspaces.services.grants import revoke_grant
from apps.workspaces.services.keys import revoke_key
from tests.api import Api
from tests.asgi import running_front
from tests.factories import operator
from tests.policies.calls import answer, publish, refund
from tests.processes import eventually


class Happenings:
    def __init__(self):
        self.happened, self.asked = set(), []
        self.watch = waiting.Watch(self.which)

    def which(self, keys):
        self.asked.append(set(keys))
        if "fault" in keys:
            raise ValueError
        return self.happened.intersection(keys)

    async def wait(self, workspace_id, keys, seconds=60):
        polls = [
            asyncio.create_task(waiting.LongPoll(self.watch, workspace_id, key, seconds).aresult()) for key in keys
        ]
        await asyncio.sleep(0)
        return polls


WAITED, ENDED_EARLY = {}, {"Retry-After": "2"}


@pytest.mark.sqlite
def test_waiters_share_one_query_and_each_wakes_for_its_own_key():
    async def main():
        world = Happenings()
        polls = await world.wait(1, "abbc")
        for key, its_polls, ended in (("a", polls[:1], 1), ("c", polls[3:], 2), ("b", polls[1:3], 4)):
            world.happened.add(key)
            assert await asyncio.gather(*its_polls) == [WAITED] * len(its_polls)
            assert sum(poll.done() for poll in polls) == ended
        assert world.asked == [set("abc"), set("bc"), set("b")]

    asyncio.run(main())


@pytest.mark.sqlite
def test_a_wait_ends_on_time_and_when_its_poll_fails():
    async def main():
        world = Happenings()
        assert await asyncio.gather(*await world.wait(1, ["never"], 0.01)) == [WAITED]
        assert await asyncio.gather(*await world.wait(1, ["fault", "other"])) == [WAITED] * 2

    asyncio.run(main())
    assert (waiting._waiting, waiting._number_waiting) == ({}, 0)


@pytest.mark.sqlite
def test_ten_thousand_wait_without_threads_and_give_way_to_another_workspace():
    async def main():
        world, threads = Happenings(), threading.active_count()
        many = await world.wait(1, range(10_001))
        assert await many.pop() == ENDED_EARLY
        few = await world.wait(2, "abc")
        assert await asyncio.gather(*many[:3]) == [ENDED_EARLY] * 3
        assert not any(poll.done() for poll in (*many[3:], *few))
        assert threading.active_count() <= threads + 1
        world.happened = {*range(10_001), *"abc"}
        assert await asyncio.gather(*many[3:], *few) == [WAITED] * 10_000

    asyncio.run(main())


@pytest.mark.django_db(transaction=True)
def test_each_kind_of_wait_is_answered_when_it_is_over(api, workspace, settings):
    settings.MOST_LONG_POLLS = 4
    publish(api)
    api.limit(1, "parallel", "core")
    running, _, decision = api.start(), api.start(id="b"), refund(api, 60_000, id="d")
    asked = ["GET /runs/b?", "POST /runs/b/heartbeat?", "GET /decisions/d?", "GET /events?after=now&"]
    with running_front() as front:
        polls = [front.send(api.key, *f"{each}wait=30".split()) for each in asked]
        eventually(lambda: waiting._number_waiting == 4)
        for extra in as_completed(front.send(api.key, *f"{each}wait=30".split()) for each in asked):
            assert (extra.result().status_code, extra.result().headers["Retry-After"]) == (200, "2")
        api.finish(running)
        answer(Api.of(workspace, name="approver"), decision)
        run, heartbeat, approved, events = (poll.result().json() for poll in polls)
    assert (run["status"], heartbeat["status"], approved["directive"]) == ("running", "running", "go")
    assert events["results"][0]["type"] == "run.released"


@pytest.mark.parametrize("loss", ["key", "role"])
@pytest.mark.parametrize(
    "asked", ["GET /runs/b?", "POST /runs/b/heartbeat?", "GET /decisions/d?", "GET /events?after=now&"]
)
def test_a_key_that_loses_access_during_a_wait_is_told_nothing(api, workspace, monkeypatch, asked, loss):
    publish(api)
    api.limit(1, "parallel", "core")
    waiter, running = Api.of(workspace, name="waiter"), api.start()
    waiter.start(id="b")
    decision, key = refund(waiter, 60_000, id="d"), ApiKey.objects.get(name="waiter")
    happened = []

    def meanwhile(*_):
        if happened:
            return ENDED_EARLY
        if loss == "key":
            revoke_key(operator(workspace), key)
        else:
            revoke_grant(operator(workspace), Grant.objects.get(user=key.user))
        happened.extend([api.finish(running), answer(api, decision)])
        return WAITED

    monkeypatch.setattr(waiting.LongPoll, "result", meanwhile)
    response = waiter.request(*f"{asked}wait=5".split())
    assert happened
    if loss == "key":
        assert response.status_code == 401
    else:
        assert response.status_code in (403, 404) or response.json()["results"] == []
