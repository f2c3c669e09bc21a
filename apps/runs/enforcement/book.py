"""One workspace's runs and usage, for the length of one transaction under its lock."""

from collections.abc import Sequence
from contextlib import suppress

from django.db import transaction

from apps.core.errors import UsageUnavailable
from apps.core.statements import together
from apps.events.outbox import Outbox
from apps.limits import refusals
from apps.limits.configuration import WorkflowLimits
from apps.limits.matrix import Period
from apps.limits.meter import Meter
from apps.limits.rules import Cap, Spend, Standing
from apps.limits.signals import calls_refused, usage_rose
from apps.runs.enforcement.overshoots import Overshoots
from apps.runs.enforcement.recount import rebuild_totals
from apps.runs.enforcement.store import Store
from apps.runs.enforcement.whole_report import WholeReport
from apps.runs.models import Run
from apps.workspaces.locks import Lock


class Book:
    def __init__(self, lock: Lock) -> None:
        if lock.totals_stale:
            with suppress(UsageUnavailable), transaction.atomic():
                rebuild_totals(lock)
                lock.totals_stale = False
                lock.release_due = True
        self.lock = lock
        self.now = lock.now
        self.meter = Meter(lock)
        self.totals = self.meter.totals
        self.configuration = self.meter.configuration
        self.zone = self.configuration.calendar.zone
        self.store = Store(lock)
        self.outbox = Outbox(lock)
        # What the present change means for other runs. `consequences.follow_through` empties both.
        self.filled_caps: list[Cap] = []
        self.freed_projects: set[int] = set()
        self.overshoots = Overshoots()
        self.refusals: list[Standing] = []
        self.whole_report = WholeReport()
        self._loaded: set[Cap] = set()

    def route(self, run: Run) -> WorkflowLimits:
        return self.configuration.routes[run.workflow_id]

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

    def flush(self) -> None:
        self._announce_rises()
        self._announce_refusals()
        with together():
            self.store.flush()
            self.overshoots.flush(self.lock)
            if self.refusals:
                refusals.record(self.lock, self.refusals)
                self.refusals.clear()
            self.totals.flush()
            self.outbox.flush()
            self.lock.flush()

    def _announce_rises(self) -> None:
        if self.totals.available and (rises := self.meter.rises()):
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
