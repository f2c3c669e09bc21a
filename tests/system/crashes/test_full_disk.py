"""A disk that really fills, under load."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.api import Api
from tests.harness import Installation
from tests.processes import eventually, is_listening
from tests.system.crashes.load import Load
from tests.system.crashes.machine import PostgreSQL, SmallDisk, scratch_folder
from tests.system.crashes.reckoning import reckon

NAMES_THE_CAUSE = "disk that holds Runcap's database is full"


@pytest.fixture
def folder():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture
def disk(folder):
    with SmallDisk(folder, megabytes=200) as disk:
        yield disk


@contextmanager
def installed_on(disk, postgresql=None):
    """The data directory is on the disk too, with the broker's messages and the metrics."""
    with Installation() as installation:
        installation.environment |= {
            "RUNCAP_DATA_DIR": str(disk.path / "data"),
            "RUNCAP_DATABASE_URL": postgresql.url if postgresql else "",
            "RUNCAP_METRICS_TOKEN": "t" * 16,
        }
        yield installation


def fill_until_refused(disk, load, cause=""):
    """Files have room inside them, so the first writes to a full disk may still succeed."""

    def refused():
        disk.fill()
        load.raise_if_failed()
        return any(code == "unavailable" and cause in detail for code, detail in load.api.refusals.copy())

    load.api.refusals.clear()
    eventually(refused, 90)


def fill_restart_and_free(installation, disk, logged):
    server = installation.serve("--workers", "1")
    load = Load(installation.new_workspace(), server, payload_bytes=20_000)
    with load.running():
        load.goes_on()
        fill_until_refused(disk, load, NAMES_THE_CAUSE)
        assert logged in server.log
        disk.free()
        load.goes_on()

        fill_until_refused(disk, load, NAMES_THE_CAUSE)
        server.process.kill()
        eventually(lambda: not is_listening(server.port))
        server = installation.serve("--workers", "1", port=server.port)
        fill_until_refused(disk, load, NAMES_THE_CAUSE)
        disk.free()
        load.goes_on()
    reckon(load, installation)


def test_under_sqlite(disk):
    with installed_on(disk) as installation:
        fill_restart_and_free(installation, disk, "SQLITE_FULL")


def test_under_postgresqls_tables(disk, folder):
    with PostgreSQL(disk.path, journal_in=folder) as postgresql, installed_on(disk, postgresql) as installation:
        fill_restart_and_free(installation, disk, "DiskFull")


def test_under_postgresqls_journal_which_makes_it_stop(disk, folder):
    with PostgreSQL(folder, journal_in=disk.path) as postgresql, installed_on(disk, postgresql) as installation:
        load = Load(installation.new_workspace(), installation.serve("--workers", "1"), payload_bytes=20_000)
        with load.running():
            load.goes_on()
            fill_until_refused(disk, load)
            disk.free()
            postgresql.keep_up()
            load.goes_on()
        reckon(load, installation)


def test_serve_waits_for_the_space_to_open_sqlite_and_pages_name_the_cause(disk):
    with installed_on(disk) as installation, ThreadPoolExecutor(1) as pool:
        key = installation.new_workspace("--admin", "admin@example.com")
        disk.fill()
        starting = pool.submit(installation.serve, "--workers", "1")
        try:
            eventually(lambda: any("is full" in log.read_text() for log in installation.folder.glob("*.log")), 60)
        finally:
            disk.free()
        api = Api(key, server := starting.result())
        api.workflow()
        api.start()

        with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
            form = browser.get("/")
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
            disk.fill()
            eventually(lambda: api.request("POST", "/runs", {"workflow": "core/review"}).status_code == 503)
            assert api.results("/runs"), "reading still works"
            fields = {"login": "admin@example.com", "password": "wrong", "csrfmiddlewaretoken": token}
            page = browser.post(form.url, data=fields)
        assert (page.status_code, "its database is full" in page.text) == (503, True)
