"""Threads for jobs that may take long. The schedule and the worker have one thread each, which other jobs wait for."""

import random
import threading
from collections.abc import Callable, Iterable

from django.db import connection

from apps.core.jobs import carrying_on


class JobThreads:
    """At most one thread for each id, and `most` in all."""

    def __init__(self, name: str, take_turn: Callable[[int], None], most: int = 100) -> None:
        self._name, self._take_turn, self._most = name, take_turn, most
        self._threads: dict[int, threading.Thread] = {}

    def start(self, ids: Iterable[int]) -> None:
        waiting = [each for each in ids if each not in self._threads]
        random.shuffle(waiting)  # when there are too few threads, none is always last
        for each in waiting[: max(self._most - len(self._threads), 0)]:
            thread = threading.Thread(target=self._run, args=[each], name=self._name, daemon=True)
            if self._threads.setdefault(each, thread) is thread:
                try:
                    thread.start()
                except RuntimeError:  # the system has no thread to spare
                    del self._threads[each]
                    raise

    def _run(self, id: int) -> None:
        try:
            with carrying_on(f"finish the turn of {self._name} {id}"):  # the next turn takes it up again
                self._take_turn(id)
        finally:
            del self._threads[id]
            connection.close()
