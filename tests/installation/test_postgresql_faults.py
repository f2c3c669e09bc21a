"""A PostgreSQL that is read-only, out of connections, frozen or on another time, met through the real pool."""

import os
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import timedelta

import psycopg
import pytest
from django.db import Error, connection, connections

from apps.core import clock as runcap_clock
from apps.core.database import as_outage, release_connection
from apps.installation import health
from apps.runs import clock_steps
from apps.runs.sweeping import sweep
from config.postgresql import connection as watching
from tests.environment import POSTGRESQL_URL
from tests.people import member, signed_in
from tests.processes import eventually
from tests.system.crashes.machine import PostgreSQL, children_of, scratch_folder

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]

START = {"workflow": "core/review"}


@pytest.fixture
def admin():
    with psycopg.connect(POSTGRESQL_URL, autocommit=True) as admin:
        yield admin


@contextmanager
def connecting_with(**changes):
    """Gives this thread another pool, which waits only briefly."""
    usual = connections["default"]
    settings = deepcopy(usual.settings_dict) | changes
    settings["OPTIONS"]["connect_timeout"] = 2  # the least that there is
    settings["OPTIONS"]["pool"]["timeout"] = 0.3
    other = connections["default"] = type(usual)(settings)
    other._connection_pools = {}
    try:
        other.pool.open()
        yield other
    finally:
        connections["default"] = usual
        other.close()
        other.pool.close(timeout=0)


def readiness():
    response = health.ready(None)
    release_connection()
    return response.status_code, response.content.decode().split('"')[3]


def test_a_read_only_database_is_named_and_writing_resumes_by_itself(api, admin):
    name = connection.settings_dict["NAME"]
    connection.close()
    admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    try:
        admin.execute("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s", [name])
        refusal = api.refused(503, "POST", "/runs", START)
        assert (refusal["code"], "read-only" in refusal["detail"]) == ("unavailable", True)
        assert (readiness(), api.results("/runs")) == ((503, "read_only"), [])
    finally:
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    eventually(lambda: readiness() == (200, "ok"))
    assert api.start().items() >= {"status": "running", "unchecked": False}.items()


def test_a_connection_limit_is_busy_and_a_refused_role_is_unavailable(api, workspace, admin, monkeypatch, caplog):
    monkeypatch.setattr(watching, "_FINDING_HOLDS_SECONDS", 0)
    person = signed_in(member(workspace))
    role = f"runcap_{uuid.uuid4().hex}"
    admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'password' CONNECTION LIMIT 0")
    try:
        admin.execute(f"GRANT pg_read_all_data, pg_write_all_data TO {role}")
        with connecting_with(USER=role, PASSWORD="password") as database:
            assert api.refused(503, "POST", "/runs", START)["code"] == "busy"
            release_connection()
            assert database.pool.get_stats()["requests_errors"] == 1  # it waited once
            assert "too many connections for role" in caplog.text
            assert "psycopg.pool" not in {record.name for record in caplog.records}
            assert readiness() == (200, "busy")
            person.raise_request_exception = False
            assert person.get("/w/acme/").status_code == 503
            release_connection()  # the test client leaves that out
            admin.execute(f"ALTER ROLE {role} NOLOGIN")
            assert readiness() == (503, "unavailable")
            admin.execute(f"ALTER ROLE {role} LOGIN CONNECTION LIMIT 1")
            eventually(lambda: readiness() == (200, "ok"))
            assert api.start()["status"] == "running"
    finally:
        admin.execute(f"DROP ROLE {role}")


@pytest.mark.parametrize("error", [timedelta(days=40), timedelta(days=-40)], ids=["ahead", "behind"])
@pytest.mark.parametrize("has_schedule", [False, True])
def test_a_machine_whose_clock_stays_wrong_escapes_no_limit(api, clock, monkeypatch, caplog, error, has_schedule):
    def on_a_machine(shift):
        clock.shift(shift)
        release_connection()

    monkeypatch.setattr(runcap_clock, "_correction", timedelta())
    monkeypatch.setattr(runcap_clock, "MOST_DRIFT", runcap_clock.TOLERANCE / 3)
    on_a_machine(0)
    api.limit(1, "executions", "core", period="month")
    statuses = []
    for _ in range(4):
        sweep()
        on_a_machine(error)
        if has_schedule:
            sweep()
        statuses.append(api.start()["status"])
        on_a_machine(-error)
    assert statuses.count("running") in (1, 2)  # the database's month may end meanwhile
    assert "from the database's" in caplog.text


def test_a_schedule_that_freezes_while_it_reads_the_clock_does_not_stop_the_others(api, monkeypatch):
    frozen, go_on = threading.Event(), threading.Event()

    def freeze(*_):
        frozen.set()
        go_on.wait(60)
        go_on.set()

    def read_clock():
        with suppress(Error):
            clock_steps.read_clock()
        frozen.set()  # a loaded machine may have been cut off before it froze
        connection.close()

    sweep()
    with ThreadPoolExecutor(1) as threads:
        with monkeypatch.context() as patch:
            patch.setattr("apps.core.database.LONGEST_SILENCE", "1s")
            patch.setattr(clock_steps, "_find_clocks_ahead", freeze)
            threads.submit(read_clock)
            assert frozen.wait(60)
        sweep()
        assert not go_on.is_set()
        go_on.set()


def test_a_slow_statement_is_waited_for_and_a_frozen_server_is_not(monkeypatch):
    monkeypatch.setattr(watching, "LATE_SECONDS", 0.1)
    with (
        scratch_folder() as folder,
        PostgreSQL(folder, "fsync=off") as server,
        connecting_with(HOST="127.0.0.1", PORT=server.port, NAME="postgres", USER="postgres") as database,
        ThreadPoolExecutor(1) as threads,
    ):
        eventually(lambda: readiness() == (200, "ok"))
        cursor = database.cursor()
        cursor.execute("SELECT pg_sleep(0.4)")

        processes = [server.process.pid, *children_of(server.process.pid)]
        send(signal.SIGSTOP, processes)
        try:
            database.inc_thread_sharing()
            error = threads.submit(cursor.execute, "SELECT 1").exception(60)
            assert (isinstance(error, Error), as_outage(error).code) == (True, "unavailable")
            release_connection()
            assert readiness() == (503, "unavailable")
        finally:
            send(signal.SIGCONT, processes)
        eventually(lambda: readiness() == (200, "ok"))


def send(number, processes):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)
