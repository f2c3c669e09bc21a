"""What the engine must do, said as plainly as possible. It shares no code with it and never sees its answers.

It keeps every fact, adds them up whenever it needs a figure, and looks at every run after every change.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from zoneinfo import ZoneInfo

DOLLARS_PER_TOKEN = {"large": Decimal("0.001"), "small": Decimal("0.0005")}
SUPERVISOR = "core/watch"
IN_A_SLOT = ("running", "stopping")
RESERVATION_LIFE, TIME_TO_STOP = timedelta(minutes=15), timedelta(minutes=5)


def now():
    return datetime.now(UTC)


def moved_deadline(due, length, by):
    """It goes with the clock, but never beyond its full length. Going back, it stays if it is about within that."""
    if by < timedelta() and due - now() <= length + timedelta(seconds=30):
        return due
    return min(due + by, now() + length)


def amount(kind, model, tokens):
    return tokens * DOLLARS_PER_TOKEN[model] if kind == "cost" else tokens


@dataclass(eq=False)
class Fact:
    """An execution or, with a model, a use of tokens."""

    order: int
    at: datetime
    model: str | None = None
    tokens: int = 0
    due: datetime | None = None  # of a reservation


@dataclass(eq=False)
class Limit:
    order: int
    kind: str
    scope: str
    subject: str | None
    period: str | None
    maximum: int | Decimal
    enabled: bool = True
    mode: str = "enforce"


@dataclass(eq=False)
class Run:
    id: str
    workflow: str
    lease: timedelta
    attended: bool
    status: str | None = None
    reason: str | None = None
    due: datetime | None = None
    start: Fact | None = None
    usage: dict = field(default_factory=dict)  # by id: the report, or the estimate that stands in for it
    reported: set = field(default_factory=set)
    calls: set = field(default_factory=set)
    reservations: dict = field(default_factory=dict)

    @property
    def project(self):
        return self.workflow.split("/")[0]

    @property
    def time_allowed(self):
        return {"stopping": TIME_TO_STOP, "on_hold": 2 * self.lease}.get(self.status, self.lease)

    def spent(self, kind):
        return sum(amount(kind, fact.model, fact.tokens) for fact in self.usage.values())


class Workspace:
    def __init__(self):
        self.order = count()
        self.runs, self.limits, self.events = {}, {}, []
        self.timezone, self.week_start, self.plan = "UTC", "sunday", None

    # Figures

    def window(self, period, moment):
        day = moment.astimezone(ZoneInfo(self.timezone)).date()
        week = (day.toordinal() - (self.week_start == "monday")) // 7
        return {"day": day, "week": week, "month": (day.year, day.month)}[period]

    def covers(self, limit, run, model=None):
        if limit.scope == "model":
            return limit.subject == model
        return limit.subject in (None, run.project, run.workflow)

    def in_slots(self):
        return [run for run in self.runs.values() if run.status in IN_A_SLOT and run.workflow != SUPERVISOR]

    def used(self, limit, by=None):
        if limit.kind == "parallel":
            return sum(self.covers(limit, run) for run in self.in_slots())
        if limit.period == "run":
            return by and by.spent(limit.kind)
        current = self.window(limit.period, now())
        return sum(
            amount(limit.kind, fact.model, fact.tokens) if fact.model else 1
            for run in self.runs.values()
            for fact in ([run.start] if limit.kind == "executions" else run.usage.values())
            if fact and fact.order > limit.order and self.covers(limit, run, fact.model)
            if self.window(limit.period, fact.at) == current
        )

    def reserved(self, limit, by=None):
        if limit.period == "run" and not by:
            return None
        return sum(
            amount(limit.kind, fact.model, fact.tokens)
            for run in ([by] if limit.period == "run" else self.runs.values())
            for fact in run.reservations.values()
            if limit.kind in ("tokens", "cost") and self.covers(limit, run, fact.model)
        )

    def enforced(self, run, kinds, model=None):
        return [
            limit
            for limit in self.limits.values()
            if limit.enabled and limit.mode == "enforce" and limit.kind in kinds and run.workflow != SUPERVISOR
            if self.covers(limit, run, model)
            if limit.period != "run" or not run.start or run.start.order > limit.order
        ]

    def full(self, run, *kinds):
        return [limit for limit in self.enforced(run, kinds) if self.used(limit, run) >= limit.maximum]

    def has_slot(self, run):
        plan_is_full = self.plan is not None and len(self.in_slots()) >= self.plan
        return run.workflow == SUPERVISOR or not (plan_is_full or self.full(run, "parallel"))

    def line(self, project):
        return [run for run in self.runs.values() if run.status == "on_hold" and run.project == project]

    # Changes of status

    def move(self, run, status, reason=None):
        run.status, run.reason, run.due = status, reason, None
        self.renew(run)
        if status == "running":
            run.start = run.start or Fact(next(self.order), now())
        elif status == "stopping":
            run.due = now() + TIME_TO_STOP
        elif status != "on_hold":
            for call_id in list(run.reservations):
                self.count_at_estimate(run, call_id)
        if status in ("stopping", "skipped"):
            self.events.append((run.id, f"run.{status}"))

    def renew(self, run):
        if run.status == "running" or (run.status == "on_hold" and run.attended):
            run.due = now() + run.time_allowed

    def count_at_estimate(self, run, call_id):
        call = run.reservations.pop(call_id)
        run.usage[call_id] = Fact(next(self.order), now(), call.model, call.tokens)

    def admit(self, run):
        if self.full(run, "tokens", "cost", "executions"):
            self.move(run, "skipped", "limit_full")
        elif not self.has_slot(run):
            self.move(run, "on_hold")
        else:
            if run.status:
                self.events.append((run.id, "run.released"))
            self.move(run, "running")

    def stop_if_over(self, run, model=None):
        for limit in self.enforced(run, ("tokens", "cost"), model) if run.status == "running" else ():
            used = self.used(limit, run)
            if used > limit.maximum or (used == limit.maximum and limit.period != "run"):
                self.move(run, "stopping", "stopped_by_limit")
                return

    def settle(self):
        for run in self.runs.values():
            self.stop_if_over(run)
        for run in self.runs.values():
            if run.status == "on_hold" and self.has_slot(run):
                self.admit(run)

    def time_passed(self):
        for run in self.runs.values():
            if run.due and run.due <= now():
                if run.status == "stopping":
                    self.move(run, "failed", run.reason)
                else:
                    self.move(run, "failed" if run.status == "running" else "cancelled", "lease_expired")
                    self.events.append((run.id, "run.expired"))
            for call_id, call in list(run.reservations.items()):
                if call.due <= now():
                    self.count_at_estimate(run, call_id)
        self.settle()

    def was_down(self, duration):
        for run in self.runs.values():
            if run.due and run.status != "stopping":
                run.due = min(run.due + duration, now() + run.time_allowed - timedelta(seconds=1))

    def clock_moved(self, by):
        """Back, or ahead again after that. Leases take any step ahead for downtime."""
        for run in self.runs.values():
            if run.due and (by < timedelta() or run.status == "stopping"):
                run.due = moved_deadline(run.due, run.time_allowed, by)
            for call in run.reservations.values():
                call.due = moved_deadline(call.due, RESERVATION_LIFE, by)

    def redate(self, after, by):
        for run in self.runs.values():
            for fact in (run.start, *run.usage.values()):
                if fact and fact.order > after:
                    fact.at += by

    # Commands, as /batch takes them

    def apply(self, command):
        """Returns the HTTP status and the directive."""
        fields = {name: value for name, value in command.items() if name not in ("op", "run")}
        run = self.runs.get(command.get("run") or command["id"])
        status = 200 if run else 201
        delayed = getattr(self, command["op"])(run, **fields)
        self.settle()
        run = run or self.runs[command["id"]]
        if delayed == "conflict":
            return 409, None
        return status, delayed or {"running": "go", "on_hold": "wait"}.get(run.status, "stop")

    def start(self, run, id, workflow, lease_seconds, attended=False, unchecked=False):
        run = run or self.runs.setdefault(id, Run(id, workflow, timedelta(seconds=lease_seconds), attended))
        if unchecked and not run.start:
            was_stopped = run.reason == "stopped_by_user"
            self.move(run, "running")
            self.stop_if_over(run)
            if was_stopped:
                self.move(run, "stopping", "stopped_by_user")
        elif run.status is None or (run.status, run.reason) == ("cancelled", "lease_expired"):
            self.admit(run)

    def revive(self, run):
        if (run.status, run.reason) == ("failed", "lease_expired"):
            self.move(run, "running")
            self.stop_if_over(run)

    def heartbeat(self, run):
        self.revive(run)
        if (run.status, run.reason) == ("cancelled", "lease_expired"):
            self.admit(run)
        self.renew(run)

    def call(self, run, id, model, estimated_tokens):
        if id in run.reported - run.calls:
            return "conflict"
        self.revive(run)
        if id in run.calls or run.status != "running":
            return None
        self.renew(run)
        must_wait = False
        for limit in self.enforced(run, ("tokens", "cost"), model):
            room, needed = limit.maximum - self.used(limit, run), amount(limit.kind, model, estimated_tokens)
            if room <= 0 or needed > room:
                return self.move(run, "stopping", "stopped_by_limit")
            must_wait |= needed > room - self.reserved(limit, run)
        if must_wait:
            return "wait"
        run.calls.add(id)
        run.reservations[id] = Fact(next(self.order), now(), model, estimated_tokens, now() + RESERVATION_LIFE)
        return None

    def record(self, run, id, model, tokens):
        if id in run.reported:
            return False
        run.reported.add(id)
        run.reservations.pop(id, None)
        # A report that corrects an estimate counts where the estimate did.
        fact = run.usage.setdefault(id, Fact(next(self.order), now()))
        fact.model, fact.tokens = model, tokens
        return True

    def usage(self, run, id, model, tokens):
        if self.record(run, id, model, tokens):
            self.renew(run)
            self.stop_if_over(run, model if tokens else None)

    def finish(self, run, outcome, report=None):
        if report:
            self.record(run, **report)
        if run.status == "stopping":
            self.move(run, "failed", run.reason)
        elif run.status == "running" or (run.status, run.reason) == ("failed", "lease_expired"):
            self.move(run, outcome, "reported_failure" if outcome == "failed" else None)
        elif run.status == "on_hold" or run.reason == "lease_expired":
            self.move(run, "cancelled", "withdrawn")

    def stop(self, run):
        if run.reason == "lease_expired" or run.status in ("on_hold", "running"):
            status = {"on_hold": "cancelled", "running": "stopping"}.get(run.status, run.status)
            self.move(run, status, "stopped_by_user")
