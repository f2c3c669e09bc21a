"""One workspace's runs and usage, for the length of one unit of work."""

from collections.abc import Sequence

from apps.engine.unit_of_work import Context, UnitOfWork
from apps.limits import refusals
from apps.limits.configuration import CompiledWorkflow
from apps.limits.matrix import Period
from apps.limits.meter import Meter
from apps.limits.rules import Cap, Spend, Standing
from apps.limits.signals import calls_refused, usage_rose
from apps.runs import rules
from apps.runs.enforcement.overshoots import Overshoots
from apps.runs.enforcement.recount import rebuild_counters
from apps.runs.enforcement.store import Store
from apps.runs.enforcement.whole_report import WholeReport
from apps.runs.models import Run


class RunContext(Context):
    def __init__(self, work: UnitOfWork) -> None:
        super().__init__(work)
        if self.lock.totals_stale:
            self.counters.available = rebuild_counters(self.lock)
        self.meter = Meter(self.lock, self.counters)
        self.configuration = self.meter.configuration
        self.zone = self.configuration.calendar.zone
        self.store = Store(work)
        # What the present change means for other runs. `consequences.follow_through` empties both.
        self.filled_caps: list[Cap] = []
        self.freed_projects: set[int] = set()
        # How many more runs it may stop, cancel or release, and whether it has had to leave any.
        self.runs_left = rules.MOST_RUNS_AT_ONCE
        self.has_backlog = False
        # Each run that joined (1) or left (-1) a queue; and by run id, a position and how many of those came before.
        self.queue_changes: list[tuple[Run, int]] = []
        self.known_positions: dict[int, tuple[int, int]] = {}
        self.overshoots = Overshoots()
        self.refusals: list[Standing] = []
        self.whole_report = WholeReport()
        self._loaded: set[Cap] = set()

    def workflow_of(self, run: Run) -> CompiledWorkflow:
        return self.configuration.workflows[run.workflow_id]

    def standings(self, run: Run, caps: Sequence[Cap]) -> list[Standing]:
        """Where the limits stand for this run. A per-run limit covers only runs that start after it."""
        if not self._loaded.issuperset(caps):
            self.meter.load_caps(caps)
            self._loaded.update(caps)
        standings = []
        for cap in caps:
            if cap.period != Period.RUN:
                standings.append(self.meter.standing(cap))
            elif run.start_position is None or run.start_position > cap.counts_after:
                standings.append(_within_run(cap, run))
        return standings

    def before_flush(self) -> None:
        self._announce_rises()
        self._announce_refusals()

    def flush(self) -> None:
        self.store.flush_unmatched_names()
        self.overshoots.flush(self.lock)
        if self.refusals:
            refusals.record(self.lock, self.refusals)

    def _announce_rises(self) -> None:
        if self.counters.available and (rises := self.meter.rises()):
            # Deciding has read them already, unless nothing had to be decided, as for a supervisor's start.
            self.meter.load_caps(rises)
            usage_rose.send(
                sender=None,
                lock=self.lock,
                meter=self.meter,
                outbox=self.outbox,
                standings=[self.meter.standing(cap) for cap in rises],
                rises={cap.id: rise for cap, rise in rises.items()},
            )

    def _announce_refusals(self) -> None:
        if self.refusals:
            firsts = list({standing.cap: standing for standing in reversed(self.refusals)}.values())
            calls_refused.send(sender=None, lock=self.lock, meter=self.meter, outbox=self.outbox, standings=firsts)


def _within_run(cap: Cap, run: Run) -> Standing:
    return Standing(cap, Spend(run.tokens, run.cost).of(cap.kind), Spend(run.reserved, run.reserved_cost).of(cap.kind))
