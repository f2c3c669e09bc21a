import threading
from concurrent.futures import ThreadPoolExecutor

from apps.core import waiting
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


def test_a_wait_ends_on_time_and_a_fault_frees_its_seat(db, monkeypatch):
    monkeypatch.setattr(waiting, "_seats", threading.BoundedSemaphore(2))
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
