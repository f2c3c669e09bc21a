"""Callers that never give up, and their own record of what Runcap acknowledged.

Each request is sent again under the same id until it is answered, so in the end the record says exactly what must
be stored. Only a few are repeated once answered: a repeat would put back what had been lost.
"""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx

from tests.api import Api
from tests.policies.calls import publish, refund_request

MOST_SLOTS = 3
PATIENCE_SECONDS = 120


class BrokenPromise(AssertionError):
    pass


def require(holds, what):
    if not holds:
        raise BrokenPromise(what)


def timezone_at_noon():
    """So that no day's limit resets during the proof."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


class Caller(Api):
    def __init__(self, key, server):
        super().__init__(key, server)
        self.counts, self.refusals, self._mutex = Counter(), set(), threading.Lock()
        self.patience = PATIENCE_SECONDS

    def count(self, what):
        with self._mutex:
            self.counts[what] += 1

    def request(self, method, path, body=None):
        began = time.monotonic()
        while time.monotonic() - began < self.patience:
            try:
                response = super().request(method, path, body)
            except httpx.ConnectError:
                self.count("found no server")
            except httpx.TransportError:
                self.count("cut off")
            else:
                if response.status_code != 503:
                    require(response.is_success, f"{method} {path}: {response.status_code} {response.text[:500]}")
                    self.count("answered")
                    return response
                (error,) = response.json()["errors"]
                self.count(f"503 {error['code']}")
                self.refusals.add((error["code"], error["detail"]))
            time.sleep(0.1)
        raise BrokenPromise(f"{method} {path} had no answer in {self.patience} s: {self.refusals}")

    def everything(self, path):
        page = self.get(f"{path}{'&' if '?' in path else '?'}page_size=1000")
        yield from page["results"]
        while page["next"]:
            page = self.get(page["next"].partition("/api/v1")[2])
            yield from page["results"]


class Load:
    """Three projects: `open` has no cap within reach, `tight` is always near its caps, and `queue` has few slots."""

    def __init__(self, key, server, payload_bytes=20):
        api = Api(key, server)
        api.patch("/workspace", timezone=timezone_at_noon())
        for project in ("open", "tight", "queue"):
            api.workflow(f"{project}/work")
        publish(api)
        self.limits = {
            "all tokens": api.limit(10**12),
            "open executions": api.limit(10**9, "executions", "open"),
            "tight tokens": api.limit(300, "tokens", "tight"),
            "tight executions": api.limit(5, "executions", "tight"),
            "slots": api.limit(1, "parallel", "queue"),
        }
        self.api, self._payload = Caller(key, server), random.Random(0).randbytes(payload_bytes // 2).hex()
        self._ids, self._turns, self._ending = itertools.count(), itertools.count(), threading.Event()

        # The record.
        self.maximums = {name: [limit["maximum"]] for name, limit in self.limits.items()}
        self.runs = {}  # by id: the tokens, and the status that it must end in
        self.decisions = {}  # by id: the state
        self.refunds = []  # the customer, whether it is settled or held, and the amount
        self.events, self._cursor = [], "0"

    @contextmanager
    def running(self):
        work = [self.batch, self.reserving_run, self.reserving_run, self.decision, self.decision]
        work += [self.queued_run] * (MOST_SLOTS + 1) + [self.edit, self.follow_events]
        with ThreadPoolExecutor(len(work)) as pool:
            self._callers = [pool.submit(self._repeat, each, random.Random(seed)) for seed, each in enumerate(work)]
            try:
                yield self
            except BaseException:
                self.api.patience = 0
                raise
            finally:
                self._ending.set()
        for caller in self._callers:
            caller.result()

    def _repeat(self, work, rng):
        while not self._ending.is_set():
            work(rng)

    def goes_on(self, commands=30):
        """Waits until this many more have been acknowledged."""
        wanted = self.api.counts["commands"] + commands
        while self.api.counts["commands"] < wanted:
            self.raise_if_failed()
            time.sleep(0.01)

    def raise_if_failed(self):
        for caller in self._callers:
            if caller.done():
                caller.result()

    def new_id(self):
        return f"n{next(self._ids)}"

    def send(self, rng, path, **body):
        answer = self.api.request("POST", path, body)
        self.api.count("commands")
        if rng.random() < 0.1:
            self.api.count("repeated once answered")
            require(self.api.request("POST", path, body).status_code == 200, f"{body} was acknowledged, and then new")
        return answer.json()

    def start(self, rng, project):
        run = self.send(rng, "/runs", id=self.new_id(), workflow=f"{project}/work", payload=self._payload)
        self.runs[run["id"]] = {"tokens": 0, "status": run["status"]}
        return run

    def finish(self, rng, run):
        status = self.send(rng, f"/runs/{run['id']}/finish", outcome="completed")["status"]
        self.runs[run["id"]]["status"] = status

    def report(self, rng, run, report_id, tokens):
        self.send(rng, f"/runs/{run['id']}/usage", id=report_id, model="opus", tokens=tokens)
        self.runs[run["id"]]["tokens"] += tokens

    def batch(self, rng):
        """Whole runs, and now and then one whose runner dies with a reservation open."""
        commands, expected = [], {}
        for _ in range(rng.randrange(1, 8)):
            run_id, tokens, dies = self.new_id(), rng.randrange(1, 1000), rng.random() < 0.1
            start = {"op": "start", "id": run_id, "workflow": "open/work", "payload": self._payload}
            commands += [
                start | {"lease_seconds": 5 if dies else 3600},
                {"op": "call", "run": run_id, "id": "c", "model": "opus", "estimated_tokens": 1000},
            ]
            if not dies:
                commands += [
                    {"op": "usage", "run": run_id, "id": "c", "model": "opus", "tokens": tokens},
                    {"op": "finish", "run": run_id, "outcome": "completed", "report": {"model": "opus", "tokens": 1}},
                ]
            expected[run_id] = {"tokens": 1000 if dies else tokens + 1, "status": "failed" if dies else "completed"}
        results = self.send(rng, "/batch", commands=commands)["results"]
        while rest := [command for command, result in zip(commands, results, strict=True) if result["status"] == 503]:
            results[-len(rest) :] = self.send(rng, "/batch", commands=rest)["results"]
        require(all(result["status"] < 300 for result in results), f"a batch was refused in part: {results}")
        self.runs.update(expected)

    def reserving_run(self, rng):
        run = self.start(rng, "tight")
        if run["directive"] == "stop":
            time.sleep(0.05)
            return
        for _ in range(rng.randrange(1, 4)):
            call_id, estimate = self.new_id(), rng.randrange(1, 100)
            call = self.send(rng, f"/runs/{run['id']}/calls", id=call_id, model="opus", estimated_tokens=estimate)
            # An attempt whose answer was lost may have reserved, so a call that is not made is reported as 0.
            self.report(rng, run, call_id, rng.randint(estimate // 2, estimate) if call["directive"] == "go" else 0)
        self.finish(rng, run)

    def queued_run(self, rng):
        run, deadline = self.start(rng, "queue"), time.monotonic() + 2 * PATIENCE_SECONDS
        while run["directive"] == "wait":
            require(time.monotonic() < deadline, f"run {run['id']} is stuck On Hold")
            run = self.api.get(f"/runs/{run['id']}?wait=1")
        self.report(rng, run, "u", rng.randrange(1000))
        self.finish(rng, run)

    def decision(self, rng):
        amount, customer = rng.randrange(1, 50_000), f"c{next(self._turns) // 15}"
        decision = self.send(rng, "/decisions", **refund_request(amount, customer, id=self.new_id()))
        if decision["directive"] == "go":
            if outcome := rng.choice(["success", "success", "failure", None]):
                decision = self.send(rng, f"/decisions/{decision['id']}/outcome", outcome=outcome)
            if outcome != "failure":
                self.refunds.append((customer, "settled" if outcome else "held", amount))
        self.decisions[decision["id"]] = decision["state"]

    def edit(self, rng):
        """Raises a cap by less than the runners would like, or changes the number of slots."""
        name = rng.choice(["tight tokens", "tight executions", "slots"])
        limit, maximum = self.api.standing(self.limits[name]), self.maximums[name][-1]
        require(limit["maximum"] == maximum, f"an edit of {name} was lost: {limit}")
        if name == "slots":
            maximum = maximum % MOST_SLOTS + 1
        else:
            require(limit["used"] + limit["reserved"] <= maximum, f"a cap was passed: {limit}")
            maximum = max(maximum + 1, limit["used"] + {"tight tokens": 300, "tight executions": 5}[name])
        self.api.edit(limit, maximum=maximum)
        self.maximums[name].append(maximum)
        time.sleep(0.05)

    def follow_events(self, rng=None):
        page = self.api.get(f"/events?after={self._cursor}&page_size=1000")
        self.events += page["results"]
        self._cursor = page["cursor"]
        time.sleep(0.1)
        return page["results"]
