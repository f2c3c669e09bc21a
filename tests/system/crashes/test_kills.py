"""Rounds of kill -9 under load. RUNCAP_TEST_ROUNDS says how many; by default each part is killed once.

The test starts again only what a service manager would: `runcap serve` itself, PostgreSQL and Redis.
"""

import itertools
import os
import random
import signal
import sys
import time
from collections import Counter, deque
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.api import Api
from tests.harness import RUNCAP, Installation
from tests.processes import eventually, is_listening, migrated_template
from tests.system.crashes.load import BrokenPromise, Caller, Load
from tests.system.crashes.machine import PostgreSQL, Redis, children_of, kill, scratch_folder
from tests.system.crashes.reckoning import reckon
from tests.tools import require_programs

ROUNDS = int(os.environ.get("RUNCAP_TEST_ROUNDS", 0))
OF_RUNCAP = ["a_web_process", "the_web_server", "the_worker", "the_schedule", "serve_alone", "all_of_runcap"]
OF_ITS_SERVERS = ["a_backend", "the_postmaster", "all_of_postgresql", "redis"]


class Victims:
    """Each method kills one part, and returns when that has been replaced."""

    def __init__(self, installation, postgresql, redis):
        self._installation, self._postgresql, self._redis = installation, postgresql, redis
        self.rng = random.Random(0)
        self._serve(port=0)

    def _serve(self, port):
        self.server = self._installation.serve("--workers", "2", port=port)
        pids = eventually(lambda: len(pids := children_of(self.server.process.pid)) == 3 and pids)
        self._parts = dict(zip(("web server", "worker", "schedule"), pids, strict=True))

    def _kill_part(self, name):
        news = f"The {name} ended"
        before = self.server.log.count(news)
        kill(self._parts[name])
        (self._parts[name],) = eventually(lambda: {*children_of(self.server.process.pid)} - {*self._parts.values()})
        assert self.server.log.count(news) == before + 1

    def _web_processes(self):
        def both():
            # Granian ends when one of them dies twice within seconds, and `serve` then starts another Granian.
            for pid in {*children_of(self.server.process.pid)} - {self._parts["worker"], self._parts["schedule"]}:
                self._parts["web server"] = pid
            return len(pids := children_of(self._parts["web server"])) == 2 and pids

        return eventually(both)

    def a_web_process(self):
        kill(victim := self.rng.choice(self._web_processes()))
        eventually(lambda: victim not in self._web_processes())

    def the_web_server(self):
        self._kill_part("web server")

    def the_worker(self):
        self._kill_part("worker")

    def the_schedule(self):
        self._kill_part("schedule")

    def serve_alone(self):
        kill(self.server.process.pid)
        self._serve_again()

    def all_of_runcap(self):
        os.killpg(self.server.process.pid, signal.SIGKILL)
        self._serve_again()

    def _serve_again(self):
        self.server.process.wait()
        eventually(lambda: not is_listening(self.server.port))
        self._serve(self.server.port)

    def a_backend(self):
        kill(victim := eventually(self._postgresql.backends)[0])
        eventually(lambda: not Path(f"/proc/{victim}").exists())
        self._postgresql.keep_up()

    def the_postmaster(self):
        self._kill_postgresql([])

    def all_of_postgresql(self):
        self._kill_postgresql(children_of(self._postgresql.process.pid))

    def _kill_postgresql(self, children):
        kill(self._postgresql.process.pid, *children)
        self._postgresql.process.wait()
        time.sleep(self.rng.random())
        self._postgresql.keep_up()

    def redis(self):
        self._redis.kill()
        time.sleep(self.rng.random())
        self._redis.start()
        eventually(self._redis.has_a_worker, 60)


class QuietWorkspace:
    """No runner calls here after a kill, so only Runcap's own jobs can start what waits."""

    def __init__(self, key, server):
        self._api, self._numbers, self._behind_the_dead = Caller(key, server), itertools.count(), deque()
        Api(key, server).workflow()
        self._slots = self._api.limit(0, "parallel", "core")

    def before_a_kill(self):
        project = f"p{next(self._numbers)}"
        self._api.workflow(f"{project}/work")
        self._api.limit(1, "parallel", project)
        self._api.start(f"{project}/work", lease_seconds=5)
        self._behind_the_dead.append(self._api.start(f"{project}/work", lease_seconds=86_400))
        self._held = self._api.start(lease_seconds=86_400)

    def after_a_kill(self):
        self._slots = self._api.edit(self._slots, maximum=self._slots["maximum"] + 1)
        self._wait_for(self._held)
        self.see_leases_run_out(but_for=4)  # the latest have not had their five seconds

    def see_leases_run_out(self, but_for=0):
        while len(self._behind_the_dead) > but_for:
            self._wait_for(self._behind_the_dead.popleft())

    def _wait_for(self, run):
        eventually(lambda: self._api.get(f"/runs/{run['id']}?wait=1")["status"] == "running", 60)


@contextmanager
def machine(database, *postgresql_settings, program=RUNCAP):
    require_programs("ps")
    with ExitStack() as stack:
        postgresql = redis = None
        if database == "postgresql":
            folder = stack.enter_context(scratch_folder())
            postgresql = stack.enter_context(PostgreSQL(folder, *postgresql_settings))
            redis = stack.enter_context(Redis(folder))
        urls = (postgresql.url, redis.url) if postgresql else ()
        template = None if postgresql else migrated_template("")
        installation = stack.enter_context(Installation(*urls, program=program, template=template))
        yield installation, Victims(installation, postgresql, redis)


def play(installation, victims, rounds):
    load = Load(installation.new_workspace(), victims.server)
    quiet = QuietWorkspace(installation.new_workspace(), victims.server)
    with load.running():
        for victim in rounds:
            quiet.before_a_kill()
            load.goes_on(victims.rng.randrange(20, 60))
            getattr(victims, victim)()
            load.goes_on()
            quiet.after_a_kill()
    quiet.see_leases_run_out()
    reckon(load, installation)
    return load


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_nothing_acknowledged_is_lost_or_counted_twice(database, capsys):
    parts = OF_RUNCAP + OF_ITS_SERVERS * (database == "postgresql")
    rounds = list(itertools.islice(itertools.cycle(parts), ROUNDS or len(parts)))
    random.Random(0).shuffle(rounds)
    with machine(database) as (installation, victims):
        load = play(installation, victims, rounds)
    assert load.api.counts["cut off"], "no kill came in the middle of a request"
    if ROUNDS:
        kept = {"runs": len(load.runs), "decisions": len(load.decisions), "events": len(load.events)}
        kept["edits"] = sum(len(maximums) - 1 for maximums in load.maximums.values())
        with capsys.disabled():
            print(
                f"\n{database}\n  kills: {dict(Counter(rounds))}\n  requests: {dict(load.api.counts)}\n  kept: {kept}"
            )


def test_web_processes_that_keep_dying_keep_coming_back():
    with machine("sqlite") as (_, victims):
        eventually(lambda: victims.a_web_process() or "The web server ended" in victims.server.log, 120)
        assert victims.server.client("no key").get("/runs").status_code == 401


def test_a_server_that_answers_before_it_writes_is_caught():
    program = [sys.executable, str(Path(__file__).with_name("answering_early.py"))]
    with (
        machine("sqlite", program=program) as (installation, victims),
        pytest.raises(BrokenPromise, match="runs differ"),
    ):
        play(installation, victims, ["all_of_runcap"])


def test_a_database_that_answers_before_it_writes_is_caught():
    settings = "synchronous_commit=off", "wal_writer_delay=10s", "wal_buffers=16MB"
    with machine("postgresql", *settings) as (installation, victims), pytest.raises(BrokenPromise):
        play(installation, victims, ["all_of_postgresql"] * 5)
