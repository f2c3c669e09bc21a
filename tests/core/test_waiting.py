import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.core import waiting
from apps.workspaces.models import ApiKey, Grant
from apps.workspaces.services.grants import revoke_grant
from apps.workspaces.services.keys import revoke_key
from tests.api import Api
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


def test_waiters_share_one_query_and_each_wakes_for_its_own_key():
    world = Happenings()
    with ThreadPoolExecutor(6) as pool:
        waits = [pool.submit(world.watch.wait, key, 30) for key in "abbcde"]
        eventually(lambda: set("abcde") in world.asked)
        for key, ended in (("a", 1), ("e", 2), ("b", 4), ("c", 5), ("d", 6)):
            world.happened.add(key)
            eventually(lambda ended=ended: sum(wait.done() for wait in waits) == ended)
    assert all(wait.result() for wait in waits)


def test_a_wait_ends_on_time_and_a_fault_lets_another_wait(db, monkeypatch):
    monkeypatch.setattr(waiting, "_waiting_limit", threading.BoundedSemaphore(2))
    world = Happenings()
    with ThreadPoolExecutor() as pool:
        assert isinstance(pool.submit(world.watch.wait, "fault", 30).exception(), ValueError)
        first = pool.submit(world.watch.wait, "a", 30)
        eventually(lambda: {"a"} in world.asked)
        assert world.watch.wait("never", 0.05)
        second = pool.submit(world.watch.wait, "b", 30)
        eventually(lambda: {"a", "b"} in world.asked)
        assert not world.watch.wait("c", 30)
        world.happened |= {"a", "b"}
    assert (first.result(), second.result()) == (True, True)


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
            return False
        if loss == "key":
            revoke_key(operator(workspace), key)
        else:
            revoke_grant(operator(workspace), Grant.objects.get(user=key.user))
        happened.extend([api.finish(running), answer(api, decision)])
        return True

    monkeypatch.setattr(waiting.Watch, "wait", meanwhile)
    response = waiter.request(*f"{asked}wait=5".split())
    assert happened
    if loss == "key":
        assert response.status_code == 401
    else:
        assert response.status_code in (403, 404) or response.json()["results"] == []
