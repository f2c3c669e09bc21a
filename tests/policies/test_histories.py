"""Random histories, against a model that keeps every decision in a list and recounts it for each question."""

import os
import random
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from apps.core import clock as engine_clock
from apps.counters import rolling
from apps.runs.models import LastSweep
from apps.runs.sweeping import sweep
from tests.api import Api
from tests.policies.calls import draft, path, values
from tests.runs.naive import moved_deadline

STEPS_OF_TIME = [timedelta(seconds=s) for s in (0.000001, 0.999999, 1, 1, 2, 4, 5, 10, 20, 86_399)]
TIME_ALLOWED = {"awaiting_approval": timedelta(days=1), "authorized": timedelta(seconds=10)}


@dataclass
class Asked:
    id: str
    generation: int
    group: str
    amount: int
    state: str
    managed: bool
    held: bool
    due: datetime | None = None
    settled_at: datetime | None = None
    claimed: bool = False


class History:
    def __init__(self, admin, agent, clock, chance):
        self.admin, self.agent, self.clock, self.chance = admin, agent, clock, chance
        self.asked, self.generation, self.counter = [], 0, None
        self.publish()

    def publish(self):
        pick = self.chance.choice
        counter = {"name": "c", "group_by": ["who"], "window_seconds": pick([5, 20, 86_400])}
        counter |= pick([{"measure": "count"}, {"measure": "sum", "field": "n"}, {"measure": "sum", "field": "n"}])
        if self.counter and self.chance.random() < 0.6:
            counter = self.counter
        restarts = self.counter not in (None, counter)
        self.counter, self.cap, self.mode = counter, pick([3, 25, 60]), pick(["enforce", "enforce", "monitor"])
        self.generation += restarts
        rules = [
            {"name": "cap", "when": f"counters.c.projected > {self.cap}", "effect": "block"},
            {"name": "large", "when": "attributes.n > 6", "effect": "require_approval"},
        ]
        saved = draft(self.admin, {"actions": ["a"], "mode": self.mode, "counters": [counter], "rules": rules}, "p")
        assert bool(saved["restarts"]) == restarts
        self.admin.post("/policies/p/publish", confirm_restart=restarts)

    def recount(self, group):
        opens = engine_clock.now() - timedelta(seconds=self.counter["window_seconds"])
        mine = [each for each in self.asked if (each.generation, each.group) == (self.generation, group)]
        return (
            sum(each.amount for each in mine if each.settled_at and each.settled_at > opens),
            sum(each.amount for each in mine if each.held),
        )

    def pass_time(self):
        self.clock.shift(self.chance.choice(STEPS_OF_TIME))
        self.expire()
        if self.chance.random() < 0.2:
            sweep()

    def expire(self):
        for each in self.asked:
            if each.due and each.due <= engine_clock.now():
                self.move(each, "expired")

    def set_a_wrong_clock(self):
        """Ahead or behind, for a few steps. Afterwards each settlement must have its real age."""
        error = timedelta(seconds=self.chance.choice([-1, 1]) * self.chance.choice([5003, 700_003]))
        LastSweep.objects.all().delete()
        sweep()
        earlier = [each for each in self.asked if each.settled_at]
        self.step_clock(error, follows=error < timedelta(), settlements=earlier)
        for step in [self.decide, *self.chance.choices([self.decide, self.follow_up, self.follow_up], k=4)]:
            step()
            self.compare_live_values()
        misdated = [each for each in self.asked if each.settled_at and (error < timedelta() or each not in earlier)]
        self.step_clock(-error, follows=True, settlements=misdated)

    def step_clock(self, by, *, follows, settlements):
        self.clock.shift(by)
        sweep()
        if follows:
            for each in settlements:
                each.settled_at += by
            for each in self.asked:
                each.due = each.due and moved_deadline(each.due, TIME_ALLOWED[each.state], by)
        self.expire()

    def move(self, asked, state):
        wait = TIME_ALLOWED.get(state)
        asked.state, asked.due = state, wait and engine_clock.now() + wait
        asked.held &= state not in ("expired", "rejected", "released", "settled", "blocked")

    def decide(self):
        """Several in one batch, so that each must see the ones before it."""
        commands, expected = [], []
        for _ in range(self.chance.randint(1, 3)):
            who, n, managed = self.chance.choice([1, "1", "x"]), self.chance.randint(0, 9), self.chance.random() < 0.3
            delta = n if self.counter["measure"] == "sum" else 1
            settled, held = self.recount(str(who))
            verdict = "block" if settled + held + delta > self.cap else "require_approval" if n > 6 else "allow"
            result = verdict if self.mode == "enforce" else "allow"
            asked = Asked(f"d{len(self.asked)}", self.generation, str(who), delta, "", managed, verdict != "block")
            going = "authorized" if managed else "pending"
            self.move(asked, {"allow": going, "block": "blocked", "require_approval": "awaiting_approval"}[result])
            self.asked.append(asked)
            options = {"managed": True, "expires_in_seconds": 10} if managed else {}
            commands.append(
                {"op": "decide", "id": asked.id, "action": "a", "attributes": {"who": who, "n": n}, **options}
            )
            expected.append((settled, held, delta, asked.state))
        for result, figures in zip(self.agent.batch(*commands), expected, strict=True):
            seen = values(result["body"], "p", "c")
            assert (seen["settled"], seen["held"], seen["delta"], result["body"]["state"]) == figures

    def send(self, api, asked, step, succeeds, **body):
        api.expect(200 if succeeds else 409, "POST", path({"id": asked.id}, step), body)
        return succeeds

    def follow_up(self):
        if not self.asked:
            return
        asked = self.chance.choice(self.asked[-8:])
        if asked.state == "awaiting_approval" and self.chance.random() < 0.6:
            approve = self.chance.random() < 0.7
            self.send(self.admin, asked, "approval", True, approve=approve)
            self.move(asked, "rejected" if not approve else "authorized" if asked.managed else "pending")
        elif asked.managed and not asked.claimed:
            if self.send(self.agent, asked, "claim", asked.state == "authorized", claim_id="mine"):
                asked.claimed = True
                self.move(asked, "executing")
        else:
            self.report(asked)
        assert self.agent.get(path({"id": asked.id}))["state"] == asked.state

    def report(self, asked):
        outcome = self.chance.choice(["success", "success", "success", "failure", "unknown", "cancelled"])
        actual = self.chance.choice([{}, {"n": self.chance.randint(0, 12)}])
        step, claim = ("execution", {"claim_id": "mine"}) if asked.managed else ("outcome", {})
        contradicts = (asked.state, outcome) == ("settled", "failure")
        self.send(self.agent, asked, step, not contradicts, outcome=outcome, attributes=actual, **claim)
        if asked.state == "settled":
            return
        if outcome == "success":
            asked.settled_at = engine_clock.now()
            asked.amount = actual.get("n", asked.amount) if self.counter["measure"] == "sum" else asked.amount
            self.move(asked, "settled")
        elif outcome == "failure" and asked.state in ("pending", "awaiting_approval", "executing", "uncertain"):
            self.move(asked, "released")
        elif asked.state == "executing":
            self.move(asked, "uncertain")

    def compare_live_values(self):
        shown = {g["group"]["who"]: (g["settled"], g["held"]) for g in self.admin.results("/policies/p/counters/c")}
        assert [shown.get(group, (0, 0)) for group in "1x"] == [self.recount(group) for group in "1x"]


def play(api, workspace, clock, seed):
    chance = random.Random(seed)
    history = History(api, Api.of(workspace, "Services", name="agent"), clock, chance)
    steps = [history.decide, history.follow_up, history.pass_time, history.publish, history.set_a_wrong_clock]
    for step in chance.choices(steps, [25, 47, 24, 4, 3], k=180):
        step()
        history.compare_live_values()
    assert len({asked.state for asked in history.asked}) >= 4


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUNCAP_TEST_SEEDS", 4))))
def test_counters_agree_with_a_naive_recount(api, workspace, clock, seed):
    play(api, workspace, clock, seed)


@pytest.mark.sqlite
def test_settlements_left_at_a_wrong_clocks_time_are_caught(api, workspace, clock, monkeypatch):
    monkeypatch.setattr(rolling, "follow_the_clock", lambda *_: None)
    with pytest.raises(AssertionError):
        play(api, workspace, clock, seed=0)
