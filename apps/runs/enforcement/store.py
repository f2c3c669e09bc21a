"""The runs, calls and ledger entries that one unit of work reads and writes."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from django.db import connection

from apps.core.tables import IdentityMap, Table
from apps.engine.unit_of_work import UnitOfWork
from apps.llm_models.models import UnmatchedName
from apps.runs.models import OUTSIZE_COST, Call, Intervention, LedgerEntry, Payload, Run

RUNS = Table(Run)
CALLS = Table(Call)
LEDGER = Table(LedgerEntry)
PAYLOADS = Table(Payload)
INTERVENTIONS = Table(Intervention)
UNMATCHED_NAMES = Table(UnmatchedName)

_SUMS = f"""
    SELECT {", ".join(f"sum({name})" for name in LedgerEntry.TOKEN_AMOUNTS)} FROM runs_ledgerentry
    WHERE run_id = %s AND report_id BETWEEN %s AND %s
"""
# The bound is written out, or the partial index would not be used.
_OUTSIZE_COSTS = f"""
    SELECT sum(cost) FROM runs_ledgerentry WHERE workspace_id = %s AND (cost > {OUTSIZE_COST} OR cost < -{OUTSIZE_COST})
    UNION ALL
    SELECT sum(cost) FROM runs_call WHERE due_at IS NOT NULL AND workspace_id = %s AND cost > {OUTSIZE_COST}
"""

ReportKey = tuple[int, str]  # the run's id, and the id that a call and its report share


class Store:
    def __init__(self, work: UnitOfWork) -> None:
        self._work, self._lock = work, work.lock
        self._runs = IdentityMap(RUNS, "workspace_id", "external_id")
        self._calls = IdentityMap(CALLS, "run_id", "external_id")
        self._reports: dict[ReportKey, list[LedgerEntry]] = {}
        self._unmatched_names: set[str] = set()
        self.save_run: Callable[[Run], None] = partial(work.save, RUNS)

    def load_runs(self, external_ids: Iterable[str]) -> None:
        self._runs.load((self._lock.workspace_id, external_id) for external_id in external_ids)

    def run(self, external_id: str) -> Run | None:
        return self._runs.get((self._lock.workspace_id, external_id))

    def runs_by_id(self, ids: Iterable[int]) -> list[Run]:
        self._work.flush_rows()
        return self._runs.keep(RUNS.find(("id",), [(pk,) for pk in ids]))

    def runs_where(self, condition: str, *parameters: Any) -> list[Run]:
        self._work.flush_rows()
        return self._runs.keep(RUNS.where(condition, *parameters))

    def known_runs(self) -> list[Run]:
        """Those that have been read or added so far."""
        return [run for run in self._runs.known.values() if run]

    def with_deadlines(self, after: int, at_most: int) -> list[Run]:
        """In order of id. Each status is read by itself, since only then does the index give that order."""
        condition = "workspace_id = %s AND status = %s AND id > %s AND due_at IS NOT NULL ORDER BY id LIMIT %s"
        runs = [
            run
            for status in ("running", "on_hold", "stopping")
            for run in self.runs_where(condition, self._lock.workspace_id, status, after, at_most)
        ]
        return sorted(runs, key=lambda run: run.id)[:at_most]

    def payload(self, run: Run) -> str | None:
        self._work.flush_rows()
        return next((payload.text for payload in PAYLOADS.find(("id",), [(run.id,)])), None)

    def load_reports(self, keys: Iterable[ReportKey]) -> None:
        missing: dict[ReportKey, list[LedgerEntry]] = {key: [] for key in keys if key not in self._reports}
        self._reports.update(missing)
        LEDGER.load(("run_id", "report_id"), missing, self._keep_entries)
        self._calls.load(missing)

    def _keep_entries(self, entries: Iterable[LedgerEntry]) -> None:
        for entry in entries:
            self._reports[entry.run_id, entry.report_id or ""].append(entry)

    def expect_nothing(self, key: ReportKey) -> None:
        """For an id that cannot be in the database yet, so that it is not looked for."""
        self._reports.setdefault(key, [])
        self._calls.known.setdefault(key, None)

    def report(self, run: Run, report_id: str) -> tuple[Call | None, list[LedgerEntry]]:
        key = run.id, report_id
        if key not in self._reports:
            self._work.flush_rows()
            self.load_reports([key])
        return self._calls.known[key], self._reports[key]

    def known_call(self, run: Run, call_id: str | None) -> Call | None:
        """Reads nothing: whoever counts usage under an id has looked its call up."""
        return self._calls.known.get((run.id, call_id or ""))

    def sum_between(self, run: Run, first_id: str, last_id: str) -> list[int]:
        """The amounts of the run's entries whose report ids lie in this range."""
        self._work.flush_rows()
        with connection.cursor() as cursor:
            cursor.execute(_SUMS, [run.id, first_id, last_id])
            return [int(amount or 0) for amount in cursor.fetchone()]

    def outsize_costs(self) -> int:
        """Their sum in the workspace's whole ledger and its open reservations."""
        self._work.flush_rows()
        with connection.cursor() as cursor:
            cursor.execute(_OUTSIZE_COSTS, [self._lock.workspace_id] * 2)
            return sum(int(cost or 0) for (cost,) in cursor.fetchall())

    def open_calls(self, run: Run) -> list[Call]:
        self._work.flush_rows()
        return self._calls.keep(CALLS.where("run_id = %s AND due_at IS NOT NULL ORDER BY id", run.id))

    def add_run(self, run: Run) -> None:
        self._runs.add(run)
        self.save_run(run)

    def save_call(self, call: Call) -> None:
        self._calls.add(call)
        self._work.save(CALLS, call)

    def add_entry(self, entry: LedgerEntry) -> None:
        self.newest_entry = entry
        self._work.save(LEDGER, entry)
        if entry.report_id and (known := self._reports.get((entry.run_id, entry.report_id))) is not None:
            known.append(entry)

    def add_payload(self, run: Run, text: str) -> None:
        self._work.document_bytes += run.payload_bytes
        self._work.save(PAYLOADS, PAYLOADS.new(id=run.id, workspace_id=run.workspace_id, text=text))

    def add_intervention(self, run: Run, limit_id: int, effect: Intervention.Effect) -> None:
        place = {"id": self._lock.next_id(), "workspace_id": run.workspace_id, "run_id": run.id}
        self._work.save(INTERVENTIONS, INTERVENTIONS.new(**place, limit_id=limit_id, effect=effect, at=self._lock.now))

    def add_unmatched_name(self, name: str) -> None:
        self._unmatched_names.add(name)

    def flush_unmatched_names(self) -> None:
        lock = self._lock
        names = [
            UNMATCHED_NAMES.new(id=lock.next_id(), workspace_id=lock.workspace_id, name=name, first_seen_at=lock.now)
            for name in self._unmatched_names
        ]
        UNMATCHED_NAMES.insert(names, "ON CONFLICT DO NOTHING")
