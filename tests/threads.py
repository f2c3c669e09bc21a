"""Calls from several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def at_once(apis, count, work):
    """Calls `work(api, n)` in `count` threads that set off together, taking the servers round-robin."""
    barrier = threading.Barrier(count)

    def run(n):
        barrier.wait()
        return work(apis[n % len(apis)], n)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def in_thread(pool, function, *arguments):
    def run():
        try:
            return function(*arguments)
        finally:
            connection.close()

    return pool.submit(run)
