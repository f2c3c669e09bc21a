"""Overload and a lost database answer 503, and never an unchecked go."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from django.db import connection

from apps.engine import dispatch, expiry
from apps.runs.sweeping import sweep
from apps.workspaces.locks import locked
from tests.api import Api
from tests.asgi import running_front
from tests.environment import POSTGRESQL_URL
from tests.factories import WorkspaceFactory
from tests.processes import eventually
from tests.threads import in_thread

START = {"workflow": "core/review"}


@contextmanager
def lock_held_elsewhere(workspace):
    held, done = threading.Event(), threading.Event()

    def hold():
        with locked(workspace.pk):
            held.set()
            done.wait(60)

    with ThreadPoolExecutor(1) as pool:
        in_thread(pool, hold)
        held.wait(10)
        try:
            yield
        finally:
            done.set()


@pytest.mark.django_db(transaction=True)
def test_a_lock_that_is_not_given_up_answers_busy(api, workspace):
    api.limit(100)
    requests = [("POST", "/runs", START)] * 3 + [("PATCH", "/workspace", {"name": "New"})]
    with lock_held_elsewhere(workspace), ThreadPoolExecutor(4) as pool:
        answers = [future.result() for future in [in_thread(pool, api.request, *request) for request in requests]]
        assert api.results("/runs") == []
    for answer in answers:
        assert (answer.status_code, answer.json()["errors"][0]["code"], answer["Retry-After"]) == (503, "busy", "1")
    assert api.start()["status"] == "running"


@pytest.mark.django_db(transaction=True)
def test_once_a_workspace_has_timed_out_one_request_waits_and_the_rest_are_refused(api, workspace, monkeypatch):
    def start_five():
        return [front.send(api.key, "POST", "/runs", json=START) for _ in range(5)]

    monkeypatch.setattr(dispatch, "_stalls", {})
    monkeypatch.setattr(dispatch, "_REMEMBER_STALL_SECONDS", 60)
    with running_front() as front:
        with lock_held_elsewhere(workspace):
            assert front.status(api.key, "POST", "/runs", json=START) == 503
            futures = start_five()
            eventually(lambda: sum(future.done() for future in futures) >= 4)
        assert sorted(future.result().status_code for future in futures) == [201, 503, 503, 503, 503]
        assert {future.result().status_code for future in start_five()} == {201}


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_held_lock_delays_only_its_own_workspaces_leases(api, workspace, clock):
    other = Api.of(WorkspaceFactory())
    other.workflow()
    held_up, dead = api.start(lease_seconds=30), other.start(lease_seconds=5)
    sweep()
    with lock_held_elsewhere(workspace):
        for seconds in (3601, 2, 2):
            clock.shift(seconds)
            sweep()
        assert other.run(dead)["reason"] == "lease_expired"
    sweep()
    assert api.run(held_up)["lease_expires_at"] == "2027-03-17T13:00:30Z"


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_locked_workspace_with_much_to_expire_hides_no_other(api, workspace, clock, monkeypatch):
    monkeypatch.setattr(expiry, "_MOST_AT_ONCE", 2)
    other = Api.of(WorkspaceFactory())
    other.workflow()
    api.batch(*[{"op": "start", **START, "lease_seconds": 5}] * 3)
    dead = other.start(lease_seconds=6)
    clock.shift(6)
    with lock_held_elsewhere(workspace):
        sweep()
    assert other.run(dead)["reason"] == "lease_expired"


@pytest.mark.django_db(transaction=True)
def test_schedules_that_start_together_extend_a_lease_once(api, clock):
    run = api.start(lease_seconds=3600)
    sweep()
    clock.shift(601)
    with ThreadPoolExecutor(4) as pool:
        for future in [in_thread(pool, sweep) for _ in range(4)]:
            future.result()
    sweep()  # on a slow machine, all may have found the lock held
    assert api.run(run)["lease_expires_at"] == "2027-03-17T13:10:00Z"


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_one_workspace_does_not_wait_for_another(api):
    with lock_held_elsewhere(WorkspaceFactory()):
        assert api.start()["status"] == "running"


@pytest.mark.postgresql
def test_a_database_out_of_reach_answers_unavailable_and_recovers(installation):
    server = installation.serve("--workers", "1")
    api = Api(installation.new_workspace(), server)
    api.workflow()
    api.limit(100)
    name = urlsplit(installation.environment["RUNCAP_DATABASE_URL"]).path[1:]
    with (
        psycopg.connect(POSTGRESQL_URL, autocommit=True) as admin,
        httpx.Client(base_url=server.url, timeout=30) as http,
    ):
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        for _ in range(3):  # on a connection that was cut, and then with none to be had
            assert api.refused(503, "POST", "/runs", START)["code"] == "unavailable"
        assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (200, 503)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert http.get("/readyz").status_code == 200
    assert api.start().items() >= {"status": "running", "unchecked": False}.items()


@contextmanager
def cut_off():
    """Ends every connection to the tests' database, and allows no new one until the block is left."""
    name = connection.settings_dict["NAME"]
    connection.close()
    with psycopg.connect(POSTGRESQL_URL, autocommit=True) as admin:
        admin.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS false')
        try:
            admin.execute("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s", [name])
            yield
        finally:
            admin.execute(f'ALTER DATABASE "{name}" ALLOW_CONNECTIONS true')


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_the_first_request_after_a_restart_of_the_database_succeeds(api):
    for idle in [connection.pool.getconn() for _ in range(8)]:
        connection.pool.putconn(idle)
    with cut_off():
        pass
    assert api.start()["status"] == "running"


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_a_request_waits_out_a_short_restart_of_the_database(api):
    with ThreadPoolExecutor(1) as pool:
        with cut_off():
            starting = in_thread(pool, api.start)
            time.sleep(1.5)  # the pool's own attempts end after one second
        assert starting.result()["status"] == "running"
