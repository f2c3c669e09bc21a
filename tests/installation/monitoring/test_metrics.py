import math
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import psycopg
import pytest
from django.db import connection
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from apps.events import delivery
from apps.events.models import Webhook
from apps.runs.sweeping import sweep
from tests.api import Api
from tests.environment import POSTGRESQL_URL
from tests.processes import eventually

TOKEN = "a-token-for-the-scraper"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Scrape:
    def __init__(self, response):
        assert response.status_code == 200
        self.samples = [each for family in text_string_to_metric_families(response.text) for each in family.samples]

    def __call__(self, name, **labels):
        found = [
            each.value
            for each in self.samples
            if each.name == f"runcap_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None


@pytest.fixture
def scrape(settings):
    settings.METRICS_TOKEN = TOKEN
    return lambda: Scrape(Client().get("/metrics", headers=BEARER))


def test_they_are_off_without_a_token_and_closed_to_any_other(api, settings):
    assert Client().get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    for header in ("", "Bearer", f"Bearer {api.key}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"):
        assert Client().get("/metrics", headers={"Authorization": header}).status_code == 401


def test_runs_the_queue_and_the_sweep(api, clock, scrape):
    assert scrape()("sweep_lag_seconds") == math.inf
    api.limit(2, kind="parallel", subject="core")
    api.finish(api.start())
    running = [api.start() for _ in range(2)]
    api.post(f"/runs/{running[0]['id']}/stop")
    api.start()
    sweep()
    clock.shift(7)
    api.start()
    clock.shift(3)
    now = scrape()
    assert [now("runs", state=state) for state in ("running", "stopping", "on_hold")] == [1, 1, 2]
    assert (now("queue_oldest_wait_seconds"), now("sweep_lag_seconds"), now("database_up")) == (10, 10, 1)
    api.finish(running[1])
    assert scrape()("queue_oldest_wait_seconds") == 3


def test_a_sweep_that_has_not_run_since_the_clock_went_back_shows_as_late(api, clock, scrape):
    sweep()
    clock.shift(-3600)
    assert scrape()("sweep_lag_seconds") == 3600
    sweep()
    clock.shift(2)
    assert scrape()("sweep_lag_seconds") == 2


def test_the_webhook_backlog_shows_before_any_worker_has_seen_it(api, clock, scrape, receiver):
    api.create("/webhooks", name="Hook", url=receiver.url, event_types=["run.skipped"])
    api.limit(0)
    api.start(), api.start()
    clock.shift(5)
    assert (scrape()("webhook_backlog"), scrape()("webhook_lag_seconds")) == (2, 5)
    delivery.deliver_due(Webhook.objects.get().pk)
    assert (scrape()("webhook_backlog"), scrape()("webhook_lag_seconds")) == (0, 0)


@pytest.mark.sqlite
def test_a_scrape_reads_no_history(api, scrape, receiver):
    api.create("/webhooks", name="Hook", url=receiver.url, event_types=["run.skipped"])
    api.limit(0, subject="core")
    api.workflow("other/build")
    api.start("other/build")

    def steps():
        taken = []
        connection.connection.set_progress_handler(lambda: taken.append(1), 1)
        try:
            scrape()
        finally:
            connection.connection.set_progress_handler(None, 0)
        return len(taken)

    def add_history(runs):
        api.batch(*[{"op": "start", "workflow": "core/review"}] * runs)
        while scrape()("webhook_backlog"):
            delivery.deliver_due(Webhook.objects.get().pk)

    add_history(2)
    before = steps()
    add_history(60)
    assert steps() < before + 30


@pytest.mark.slow
@pytest.mark.sqlite
def test_counts_add_up_over_processes_and_survive_their_deaths(installation):
    installation.environment["RUNCAP_METRICS_TOKEN"] = TOKEN
    key, server = installation.new_workspace(), installation.serve("--workers", "2")
    Api(key, server).workflow()

    def send(method, path, **options):
        """On a new connection, so that the requests spread over the processes."""
        return httpx.request(method, server.url + path, trust_env=False, verify=False, timeout=60, **options)

    def scrape():
        return Scrape(send("GET", "/metrics", headers=BEARER | {"Host": "10.0.0.7"}))

    def start_runs(count):
        options = {"json": {"workflow": "core/review"}, "headers": {"Authorization": f"Bearer {key}"}}
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: send("POST", "/api/v1/runs", **options).status_code, range(count))) == {201}

    def counting_processes():
        family = psutil.Process(server.process.pid).children(recursive=True)
        return {each.pid for each in family if any(file.path.endswith(".slot") for file in each.open_files())}

    def both_count():
        try:
            send("GET", "/healthz")
            return len(pids := counting_processes()) == 2 and pids
        except (httpx.TransportError, psutil.Error):
            return None

    first = eventually(both_count)
    start_runs(40)
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: (pids := both_count()) and not pids & first)
    start_runs(20)
    for number in range(5):
        for path in (f"/api/v1/runs/r{number}", f"/api/v1/nothing{number}", f"/nothing{number}", f"/w/w{number}/"):
            send("GET", path)
        send(f"VERB{number}", "/healthz")

    now, runs = scrape(), {"route": "/api/v1/runs", "method": "POST"}
    assert now("http_requests_total", status="201", **runs) == now("http_request_duration_seconds_count", **runs) == 60
    assert now("http_request_duration_seconds_sum", **runs) > 0
    assert now("runs", state="running") == 60
    assert now("api_outage_answers_total") == 0
    counts = [each for each in now.samples if each.name == "runcap_http_requests_total"]
    assert sum(each.value == 5 for each in counts) >= 5  # one series for each five, whatever was in the path
    assert len(list(installation.data_dir.glob("metrics/*/*.db"))) == 4
    eventually(lambda: scrape()("sweep_lag_seconds") < 5)

    server.stop()
    server = installation.serve("--workers", "1", "--no-jobs")
    assert scrape()("http_requests_total", **runs) is None
    assert len(list(installation.data_dir.glob("metrics/*/*.db"))) == 2


@pytest.mark.sqlite
def test_busy_and_unavailable_answers_are_told_apart(installation):
    installation.environment["RUNCAP_METRICS_TOKEN"] = TOKEN
    key, server = installation.new_workspace(), installation.serve("--workers", "1", "--no-jobs")
    api = Api(key, server)
    api.workflow()
    with closing(sqlite3.connect(installation.data_dir / "runcap.sqlite3")) as database:
        database.execute("BEGIN IMMEDIATE")
        assert api.refused(503, "POST", "/runs", {"workflow": "core/review"})["code"] == "busy"
    now = Scrape(httpx.get(f"{server.url}/metrics", headers=BEARER, trust_env=False))
    assert [now("api_outage_answers_total", code=code) for code in ("busy", "unavailable")] == [1, 0]


@pytest.mark.postgresql
def test_a_scrape_still_answers_without_the_database(installation):
    installation.environment["RUNCAP_METRICS_TOKEN"] = TOKEN
    key, server = installation.new_workspace(), installation.serve("--workers", "1", "--no-jobs")
    name = installation.environment["RUNCAP_DATABASE_URL"].rpartition("/")[2]
    with psycopg.connect(POSTGRESQL_URL, autocommit=True) as postgresql:
        postgresql.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgresql.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
    assert Api(key, server).refused(503, "GET", "/runs")["code"] == "unavailable"
    now = Scrape(httpx.get(f"{server.url}/metrics", headers=BEARER, trust_env=False, timeout=60))
    assert (now("database_up"), now("runs"), now("api_outage_answers_total", code="unavailable")) == (0, None, 1)
