import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from django.conf import settings

from apps.installation.overload import ConcurrencyLimiter
from tests.api import Api
from tests.processes import eventually

START = {"workflow": "core/review"}


def test_a_key_at_its_concurrency_limit_gets_busy_while_others_are_served(cluster, cluster_keys, apis):
    # This server has not seen the key, so each request reads the database before it waits for its body.
    server, flooding = cluster.servers[1], apis[1]
    quiet = Api(next(cluster_keys), server)
    quiet.workflow()
    executions = apis[0].limit(1000, "executions", "core")
    unfinished = f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {flooding.key}\r\n"
    with ExitStack() as sockets:
        for _ in range(settings.REQUESTS_AT_ONCE_FOR_A_KEY):  # each counts as active while it waits for its body
            caller = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            caller.sendall(f"{unfinished}Content-Length: 100\r\n\r\n{{".encode())
        eventually(lambda: flooding.request("GET", "/workspace").status_code == 503)
        answer = flooding.request("POST", "/runs", START)
        assert (answer.status_code, answer.json()["errors"][0]["code"]) == (503, "busy")
        assert answer.headers["Retry-After"] == "1"
        assert quiet.start()["directive"] == "go"
        assert httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 200
    assert (flooding.start()["directive"], flooding.used(executions)) == ("go", 1)


@pytest.mark.sqlite
class TestConcurrencyLimiter:
    def line_up(self, pool, limiter, callers, served):
        def visit(caller):
            if entered := limiter.acquire(caller):
                served.append(caller)
                limiter.release(caller)
            return entered

        visits = []
        for caller in callers:
            visits.append(pool.submit(visit, caller))
            eventually(lambda: limiter._waiting == len(visits))
        return visits

    def test_callers_are_served_round_robin(self):
        limiter, served = ConcurrencyLimiter(limit=1, limit_per_caller=1, most_waiting=100, timeout_seconds=60), []
        assert limiter.acquire("a")
        with ThreadPoolExecutor(6) as pool:
            self.line_up(pool, limiter, "aaaabc", served)
            limiter.release("a")
        assert "".join(served) == "abcaaa"

    def test_a_burst_waits_and_a_lasting_queue_is_refused_at_once(self, monkeypatch):
        limiter, served = ConcurrencyLimiter(limit=1, limit_per_caller=1, most_waiting=8, timeout_seconds=60), []
        assert limiter.acquire("a")
        with ThreadPoolExecutor(8) as pool:
            visits = self.line_up(pool, limiter, "aaaaaa", served)
            monkeypatch.setattr(time, "monotonic", lambda real=time.monotonic: real() + 31)
            assert not limiter.acquire("a")
            newcomer = pool.submit(limiter.acquire, "b")
            eventually(lambda: limiter._waiting == 7)
            limiter.release("a")
            assert newcomer.result()
            limiter.release("b")
        assert all(visit.result() for visit in visits)

    def test_those_who_gave_up_leave_nothing_behind(self):
        limiter = ConcurrencyLimiter(limit=3, limit_per_caller=2, most_waiting=100, timeout_seconds=0.002)

        def visit(number):
            if entered := limiter.acquire(number % 4):
                time.sleep(0.002)
                limiter.release(number % 4)
            return entered

        with ThreadPoolExecutor(12) as pool:
            assert set(pool.map(visit, range(1000))) == {True, False}
        assert (limiter._free, limiter._waiting, limiter._queues, limiter._active) == (3, 0, {}, {})
