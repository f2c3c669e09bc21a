"""Random histories through the API. A naive model predicts every answer, status, figure and event.

RUNCAP_TEST_SEEDS says how many histories to play.
"""

import os
import random
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from apps.core.clock import Step
from apps.limits import rules as limit_rules
from apps.runs import redating, rules, services, tasks
from apps.runs.enforcement import consequences, counting, lifecycle, queue, reports
from apps.runs.enforcement.recount import differences
from apps.runs.models import LastSweep
from apps.workspaces.locks import peek
from apps.workspaces.services.workspaces import update_plan
from tests.api import Api
from tests.factories import WorkspaceFactory, operator
from tests.runs import naive

SEEDS = int(os.environ.get("RUNCAP_TEST_SEEDS", 8))
STEPS = 110

WORKFLOWS = ("core/review", "core/triage", "docs/write")
MODELS = tuple(naive.DOLLARS_PER_TOKEN)
ZONES = ("UTC", "Asia/Kathmandu", "America/New_York", "Pacific/Kiritimati", "Australia/Lord_Howe")
PATHS = {"start": "/runs", "call": "/runs/{run}/calls"}


class Disagreement(AssertionError):
    pass


def number(figure):
    return Decimal(figure) if isinstance(figure, str) else figure


class Simulation:
    def __init__(self, seed, clock):
        self.rng, self.clock, self.model = random.Random(seed), clock, naive.Workspace()
        self.workspace = WorkspaceFactory()
        self.api = Api.of(self.workspace)
        for path in (*WORKFLOWS, naive.SUPERVISOR):
            self.api.workflow(path, supervisor=path == naive.SUPERVISOR)
        for name, rate in naive.DOLLARS_PER_TOKEN.items():
            self.api.create("/models", slug=name)
            self.api.create("/prices", model=name, input=str(rate * 10**6), output=str(rate * 10**6))
        self.sent, self.tokens_of, self.voided, self.story = [], {}, set(), []
        # Small numbers meet a maximum exactly, and large ones seldom fill it.
        self.room = self.rng.choice([20, 60, 300])
        self.pass_time(self.rng.randrange(41 * 86_400, 400 * 86_400))  # no step goes back to before the prices

    def play(self, steps):
        moves = [self.send] * 14 + [self.send_batch] * 3 + [self.wait, self.edit_limit] * 3
        moves += [self.go_down, self.void, self.stop, self.change_plan, self.change_calendar, self.set_a_wrong_clock]
        self.make([self.edit_limit] * 3 + self.rng.choices(moves, k=steps))
        self.check_events()
        self.agree("totals against the ledger", differences(peek(self.workspace.pk)), [])

    def make(self, moves):
        for move in moves:
            self.story.append(move.__name__)
            move()
            self.check()

    def agree(self, what, found, expected):
        if found != expected:
            story = "\n".join(map(str, self.story[-12:]))
            raise Disagreement(f"{what}: the engine says {found}, the model {expected}, after\n{story}")

    # Runners. One that is not picked again is dead.

    def some_run(self):
        runs = list(self.model.runs.values())
        live = [run for run in runs if run.status in naive.IN_A_SLOT]
        return self.rng.choice(live if live and self.rng.random() < 0.7 else runs[-12:])

    def new_command(self):
        rng, name = self.rng, f"n{len(self.sent)}"
        op = rng.choice(["start"] * 6 + ["call", "usage", "finish", "again"] * 3 + ["heartbeat"] * 2)
        if op == "start" or not self.model.runs:
            return {
                "op": "start",
                "id": name,
                "workflow": rng.choice([*WORKFLOWS * 4, naive.SUPERVISOR]),
                "lease_seconds": rng.choice([60, 600, 86_400]),
                "attended": rng.random() < 0.3,
                "unchecked": rng.random() < 0.05,
            }
        if op == "again":
            command = rng.choice(self.sent[-rng.choice([1, 10, 100]) :])
            went_ahead = command["op"] == "start" and rng.random() < 0.2
            return command | {"unchecked": True} if went_ahead else command
        run = self.some_run()
        command = {"op": op, "run": run.id}
        if op == "call":
            return command | {"id": name, "model": rng.choice(MODELS), "estimated_tokens": rng.randrange(1, 20)}
        if op == "usage":
            return command | self.new_report(run, name)
        if op == "finish":
            report = self.new_report(run, name) if rng.random() < 0.3 else None
            return command | {"outcome": rng.choice(["completed", "failed"]), "report": report}
        return command

    def new_report(self, run, name):
        """For a call that was asked for, whatever became of it, or for one that was not."""
        calls = [each for each in self.sent if each["op"] == "call" and each["run"] == run.id]
        call = self.rng.choice([*calls[-2:] * 2, {"id": name, "model": self.rng.choice(MODELS)}])
        tokens = self.tokens_of.setdefault(call["id"], self.rng.randrange(10))
        return {"id": call["id"], "model": call["model"], "tokens": tokens}

    def predict(self):
        command = self.new_command()
        self.sent.append(command)
        self.story.append(command)
        status, directive = self.model.apply(command)
        run = self.model.runs[command.get("run") or command["id"]]
        behind = None
        if status == 201 and run.status in ("skipped", "on_hold"):
            kinds = ["parallel"] if run.status == "on_hold" else ["tokens", "cost", "executions"]
            full = self.model.full(run, *kinds)
            behind = {pk: self.model.used(limit, run) for pk, limit in self.model.limits.items() if limit in full}
        return command, (status, directive, behind)

    def check_answer(self, command, status, body, predicted):
        behind = None
        if status == 201 and body["status"] in ("skipped", "on_hold"):
            behind = {limit["id"]: number(limit["used"]) for limit in body["limits"] if limit["id"]}
        self.agree(f"the answer to {command}", (status, body.get("directive"), behind), predicted)

    def send(self):
        command, predicted = self.predict()
        body = {name: value for name, value in command.items() if name not in ("op", "run")}
        response = self.api.request("POST", PATHS.get(command["op"], "/runs/{run}/{op}").format(**command), body)
        self.check_answer(command, response.status_code, response.json(), predicted)

    def send_batch(self):
        commands, predictions = zip(*(self.predict() for _ in range(self.rng.randrange(2, 12))), strict=True)
        for command, result, predicted in zip(commands, self.api.batch(*commands), predictions, strict=True):
            self.check_answer(command, result["status"], result["body"], predicted)

    # Time

    def pass_time(self, seconds):
        self.clock.shift(seconds)
        LastSweep.objects.update(at=naive.now())  # so that it does not look like downtime
        tasks.sweep()
        self.model.time_passed()

    def wait(self):
        self.pass_time(self.rng.choice([1, 59, 60, 240, 300, 600, 900, 9 * 3600, 4 * 86_400]))

    def go_down(self):
        seconds = self.rng.choice([100, 4000])
        self.clock.shift(seconds)
        tasks.sweep()
        self.model.was_down(timedelta(seconds=seconds - 1))  # a sweep was not due for the first second
        self.model.time_passed()

    def set_a_wrong_clock(self):
        """Ahead or behind, for a few moves. Afterwards all must count when it really happened."""
        error = timedelta(seconds=self.rng.choice([-1, 1]) * self.rng.choice([5003, 100_003, 700_003, 3_400_003]))
        self.story.append(error)
        LastSweep.objects.update(steps=[])  # a step back into recent downtime would be taken for a correction
        last_right = next(self.model.order)

        def step(by, *, corrects):
            self.clock.shift(by)
            if corrects:
                self.model.redate(last_right, by)
            elif by < timedelta():
                services.rebuild_totals(self.workspace.pk)  # the model remembers past windows, as the totals need not
            tasks.sweep()
            if corrects or by < timedelta():
                self.model.clock_moved(by)
            if by > timedelta():
                self.model.was_down(by - timedelta(seconds=1))
            self.model.time_passed()

        def a_moment():
            self.pass_time(8)

        step(error, corrects=False)
        self.check()
        moves = [self.send, self.send_batch] * 3 + [a_moment, self.edit_limit, self.void, self.change_calendar]
        self.make(self.rng.choices(moves, k=3))
        step(-error, corrects=True)

    # People

    def stop(self):
        if self.model.runs:
            run = self.some_run()
            self.api.post(f"/runs/{run.id}/stop")
            self.model.apply({"op": "stop", "run": run.id})

    def void(self):
        voidable = [(run, name) for run in self.model.runs.values() for name in sorted(run.reported - self.voided)]
        if voidable:
            run, name = self.rng.choice(voidable[-10:])
            self.api.post(f"/runs/{run.id}/usage/{name}/void", reason="Simulated")
            self.voided.add(name)
            run.usage[name].tokens = 0
            self.after_edit()

    def edit_limit(self):
        rng = self.rng
        kind = rng.choice(["tokens", "tokens", "cost", "executions", "parallel", "parallel"])
        subjects = {"executions": ["core", *WORKFLOWS], "parallel": ["core", "docs"]}
        subject = rng.choice(subjects.get(kind, [None, None, "core", *WORKFLOWS, *MODELS]))
        scope = (
            "model" if subject in MODELS else ("workflow" if "/" in subject else "project") if subject else "workspace"
        )
        per_run = ["run"] if kind in ("tokens", "cost") and scope != "model" else []
        period = None if kind == "parallel" else rng.choice(["day", "day", "week", "month", *per_run])
        key = kind, scope, subject, period
        existing = {(each.kind, each.scope, each.subject, each.period): pk for pk, each in self.model.limits.items()}
        if len(existing) > 3 and rng.random() < 0.5:
            kind, scope, subject, period = key = rng.choice(list(existing))
        most = {"executions": self.room // 3, "parallel": 4}.get(kind, 20 if period == "run" else self.room)
        maximum = naive.amount(kind, "large", rng.randrange(most))
        written = str(maximum) if kind == "cost" else maximum
        self.story.append((key, maximum))

        if key not in existing:
            pk = self.api.limit(written, kind, subject, period, scope=scope)["id"]
            self.model.limits[pk] = naive.Limit(next(self.model.order), *key, maximum)
        elif rng.random() < 0.25:
            self.api.delete(f"/limits/{existing[key]}")
            del self.model.limits[existing[key]]
        else:
            limit = self.model.limits[existing[key]]
            limit.maximum, limit.enabled = maximum, rng.random() < 0.85
            limit.mode = "enforce" if rng.random() < 0.85 else "monitor"
            self.api.patch(f"/limits/{existing[key]}", maximum=written, enabled=limit.enabled, mode=limit.mode)
        self.after_edit()

    def change_plan(self):
        self.model.plan = self.rng.choice([None, 2, 4])
        update_plan(operator(self.workspace), parallel_limit=self.model.plan)
        self.after_edit()

    def change_calendar(self):
        self.model.timezone, self.model.week_start = self.rng.choice(ZONES), self.rng.choice(["sunday", "monday"])
        self.api.patch("/workspace", timezone=self.model.timezone, week_start=self.model.week_start)
        self.after_edit()

    def after_edit(self):
        """The worker gets its message; or that is lost, and the sweep or a runner comes first."""
        self.model.settle()
        self.rng.choice([lambda: tasks.release_waiting_runs(self.workspace.pk), tasks.sweep, self.send])()

    # What is shown

    def check(self):
        model = self.model
        shown = self.api.results("/runs?page_size=1000")[::-1]
        self.agree("the order of arrival", [run["id"] for run in shown], list(model.runs))
        for found, run in zip(shown, model.runs.values(), strict=True):
            waits, due = run.status == "on_hold", found["lease_expires_at"] or found["stop_deadline"]
            self.agree(
                f"run {run.id}",
                (found["status"], found["queue_position"] or found["reason"], due and datetime.fromisoformat(due)),
                (run.status, *((model.line(run.project).index(run) + 1, None) if waits else (run.reason, run.due))),
            )
            spent = found["tokens"], number(found["cost"])
            self.agree(f"the usage of run {run.id}", spent, (run.spent("tokens"), run.spent("cost")))
        for found in self.api.results("/limits"):
            limit = model.limits[found["id"]]
            used = model.used(limit)
            self.agree(limit, (number(found["used"]), number(found["reserved"])), (used, model.reserved(limit)))
            if limit.enabled and used is not None:
                self.agree(f"whether {limit} is full", found["status"] == "at_limit", used >= limit.maximum)

    def check_events(self):
        events = self.api.results("/events?page_size=1000")
        found = Counter((each["data"]["id"], each["type"]) for each in events if each["type"].startswith("run."))
        expected = Counter(self.model.events)
        self.agree("events that the other lacks", found - expected, expected - found)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_engine_agrees_with_a_naive_model(db, clock, seed):
    Simulation(seed, clock).play(STEPS)


def ignore(*_):
    return None


def newest_first(ctx, project_id, in_order=queue._in_order):
    yield from list(in_order(ctx, project_id))[::-1]


def under_a_new_id(ctx, run, report_id, *rest, record=reports.record):
    return record(
        ctx, run, f"{report_id}.{ctx.lock.next_id()}" if ctx.store.report(run, report_id)[1] else report_id, *rest
    )


FAULTS = {
    "a run waits while it has room": (consequences, "release_waiting_runs", ignore),
    "runs go on past a full limit": (consequences, "stop_runs_under", ignore),
    "a stopping run gives up its slot": (counting, "HOLDS_A_SLOT", ("running",)),
    "every call may go": (rules, "on_call", lambda *_: rules.GO),
    "the newest run goes first": (queue, "_in_order", newest_first),
    "a retry counts twice": (reports, "record", under_a_new_id),
    "a dead runner keeps its slot": (lifecycle, "time_out", ignore),
    "usage stays in a wrong clock's window": (redating, "_move_entries", ignore),
    "a lease stays in a wrong clock's future": (Step, "moved", lambda self, deadline, latest: deadline),
    "full means over": (limit_rules.Standing, "is_full", property(lambda self: (self.used or 0) > self.cap.maximum)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.sqlite
def test_a_planted_fault_is_caught(db, clock, monkeypatch, fault):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(Disagreement):  # noqa: PT012
        for seed in range(8):
            Simulation(seed, clock).play(STEPS)
