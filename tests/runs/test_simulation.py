"""Random histories through the API, against a naive model that keeps every fact and adds them up each time."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from apps.runs import rules, tasks
from apps.runs.engine import consequences, counting, store
from apps.runs.models import Pulse
from apps.workspaces.services.workspaces import update_plan
from tests.api import Api
from tests.factories import WorkspaceFactory, operator

WORKFLOWS = ("core/review", "core/triage", "docs/write")
ZONES = ("UTC", "Asia/Kathmandu", "America/New_York", "Pacific/Kiritimati")
IN_A_SLOT = ("running", "stopping")


@dataclass
class Fact:
    step: int
    at: datetime
    workflow: str
    kind: str
    amount: int


class Simulation:
    def __init__(self, seed, clock):
        self.rng, self.clock = random.Random(seed), clock
        self.workspace = WorkspaceFactory()
        self.api = Api.of(self.workspace)
        for path in WORKFLOWS:
            self.api.workflow(path)
        self.step, self.zone, self.plan = 0, "UTC", None
        self.facts, self.reports, self.open_calls = [], {}, {}
        self.created_in, self.runs, self.limits = {}, {}, []

    def play(self, steps):
        moves = [self.trigger] * 7 + [self.report, self.call, self.finish] * 3 + [self.wait, self.edit_limit] * 2
        moves += [self.void, self.change_plan, self.change_timezone]
        for self.step in range(1, steps):
            self.rng.choice(moves)()
            self.check()

    def some_run(self):
        live = [run for run in self.runs.values() if run["status"] in IN_A_SLOT]
        candidates = live if live and self.rng.random() < 0.8 else list(self.runs.values())
        return self.rng.choice(candidates) if candidates else self.trigger()

    def fact(self, run, kind, amount):
        self.facts.append(Fact(self.step, datetime.now(UTC), run["workflow"], kind, amount))
        return self.facts[-1]

    def trigger(self):
        return self.api.start(self.rng.choice(WORKFLOWS), lease_seconds=self.rng.choice([600, 86_400]))

    def report(self):
        run = self.some_run()
        key = self.rng.choice([key for key in self.open_calls if key[0] == run["id"]] or [(run["id"], f"u{self.step}")])
        tokens = self.rng.randrange(60)
        for _ in range(self.rng.choice([1, 2])):  # a retry
            self.api.report(run, tokens, key[1])
        self.open_calls.pop(key, None)
        self.reports[key] = self.fact(run, "tokens", tokens)

    def call(self):
        run, estimate = self.some_run(), self.rng.randrange(1, 150)
        if self.api.call(run, f"c{self.step}", estimate)["directive"] == "go":
            self.open_calls[run["id"], f"c{self.step}"] = estimate, datetime.now(UTC), run["workflow"]
            for limit in self.enforced("tokens", run["workflow"]):
                assert self.used(limit) + self.reserved(limit) <= limit["maximum"], "a call went without room"

    def finish(self):
        self.api.finish(self.some_run())

    def void(self):
        if self.reports:
            run_id, report_id = key = self.rng.choice(list(self.reports))
            self.api.post(f"/runs/{run_id}/usage/{report_id}/void", reason="Simulated")
            self.reports.pop(key).amount = 0

    def wait(self):
        self.clock.shift(self.rng.choice([1, 700, 1000, 9 * 3600, 4 * 86_400]))
        Pulse.objects.all().delete()
        tasks.sweep()

    def edit_limit(self):
        kind = self.rng.choice(["tokens", "executions", "parallel", "parallel"])
        subjects = {"tokens": [None, "core", *WORKFLOWS], "executions": ["core", *WORKFLOWS]}
        subject = self.rng.choice(subjects.get(kind, ["core", "docs"]))
        period = None if kind == "parallel" else self.rng.choice(["day", "week", "month"])
        maximum = self.rng.randrange({"tokens": 400, "executions": 15, "parallel": 4}[kind])
        same = [
            each for each in self.limits if (each["kind"], each["subject"], each["period"]) == (kind, subject, period)
        ]
        if not same:
            self.created_in[self.api.limit(maximum, kind, subject, period)["id"]] = self.step
        elif self.rng.random() < 0.2:
            self.api.delete(f"/limits/{same[0]['id']}")
        else:
            self.api.edit(same[0], maximum=maximum, enabled=self.rng.random() < 0.8)
        tasks.release_waiting_runs(self.workspace.pk)

    def change_plan(self):
        self.plan = self.rng.choice([None, 2, 4])
        update_plan(operator(self.workspace), parallel_limit=self.plan)
        tasks.release_waiting_runs(self.workspace.pk)

    def change_timezone(self):
        self.zone = self.rng.choice(ZONES)
        self.api.patch("/workspace", timezone=self.zone)

    def covers(self, limit, workflow):
        return limit["subject"] in (None, workflow, workflow.split("/")[0])

    def enforced(self, kind, workflow):
        return [
            each for each in self.limits if each["enabled"] and each["kind"] == kind and self.covers(each, workflow)
        ]

    def window(self, period, moment):
        day = moment.astimezone(ZoneInfo(self.zone)).date()
        return {"day": day, "week": day.toordinal() // 7, "month": (day.year, day.month)}[period]

    def used(self, limit):
        if limit["kind"] == "parallel":
            return sum(run["status"] in IN_A_SLOT and self.covers(limit, run["workflow"]) for run in self.runs.values())
        return sum(
            fact.amount
            for fact in self.facts
            if fact.kind == limit["kind"]
            and self.covers(limit, fact.workflow)
            and fact.step >= self.created_in[limit["id"]]
            and self.window(limit["period"], fact.at) == self.window(limit["period"], datetime.now(UTC))
        )

    def reserved(self, limit):
        calls = self.open_calls.items() if limit["kind"] == "tokens" else ()
        return sum(estimate for _, (estimate, _, workflow) in calls if self.covers(limit, workflow))

    def free_slots(self, workflow):
        in_use = sum(run["status"] in IN_A_SLOT for run in self.runs.values())
        free = [limit["maximum"] - self.used(limit) for limit in self.enforced("parallel", workflow)]
        return min([*free, 10**6 if self.plan is None else self.plan - in_use])

    def check(self):
        before = self.runs
        self.runs = {run["id"]: run for run in reversed(self.api.results("/runs?page_size=1000"))}
        self.limits = self.api.results("/limits")
        changed = [run for run in self.runs.values() if run["status"] != before.get(run["id"], {}).get("status")]
        started = [run for run in changed if run["started_at"] and not before.get(run["id"], {}).get("started_at")]
        for run in started:
            self.fact(run, "executions", 1)
        for key, (estimate, made_at, _) in list(self.open_calls.items()):
            run = self.runs[key[0]]
            if run["status"] not in IN_A_SLOT or datetime.now(UTC) - made_at >= timedelta(minutes=15):
                self.fact(run, "tokens", estimate)
                del self.open_calls[key]

        for limit in self.limits:
            assert (limit["used"], limit["reserved"]) == (self.used(limit), self.reserved(limit)), "a figure is wrong"
        order = list(self.runs)
        waiting = [run for run in self.runs.values() if run["status"] == "on_hold"]
        for run in started:
            assert self.free_slots(run["workflow"]) >= 0, "a run started without a slot"
            for limit in self.enforced("executions", run["workflow"]):
                assert self.used(limit) <= limit["maximum"], "a run started without room"
            older = [each for each in waiting if order.index(each["id"]) < order.index(run["id"])]
            for each in older:
                own_limits = self.enforced("parallel", each["workflow"])
                assert each["workflow"][:4] != run["workflow"][:4], "a run jumped its line"
                assert any(self.used(limit) >= limit["maximum"] for limit in own_limits), (
                    "a run took an older one's slot"
                )
        for run in self.runs.values():
            period_limits = [*self.enforced("tokens", run["workflow"]), *self.enforced("executions", run["workflow"])]
            full = [limit["kind"] for limit in period_limits if self.used(limit) >= limit["maximum"]]
            if run["status"] == "on_hold":
                assert self.free_slots(run["workflow"]) <= 0, "a run waits while it has room"
            elif run["status"] == "running":
                assert "tokens" not in full, "a run goes on past a full limit"
            elif run["status"] == "skipped" and run in changed:
                assert full, "a run was skipped while it had room"


@pytest.mark.parametrize("seed", range(5))
def test_the_engine_agrees_with_a_naive_model(db, clock, seed):
    Simulation(seed, clock).play(150)


@pytest.mark.parametrize(
    ("where", "name", "fault"),
    [
        (consequences, "release_waiting_runs", lambda book, project_ids=None: None),
        (consequences, "stop_runs_under", lambda book, caps: None),
        (counting, "HOLDS_A_SLOT", ("running",)),
        (rules, "on_call", lambda *arguments: rules.GO),
        (store.Store, "queue", lambda self, pk, real=store.Store.queue: iter(list(real(self, pk))[::-1])),
    ],
)
def test_a_planted_fault_is_caught(db, clock, monkeypatch, where, name, fault):
    monkeypatch.setattr(where, name, fault)
    with pytest.raises(AssertionError, match=r"^a (run|call|figure) "):  # noqa: PT012
        for seed in range(10):
            Simulation(seed, clock).play(150)
