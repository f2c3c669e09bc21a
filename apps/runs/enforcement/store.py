"""The rows that one transaction reads and writes. Reads are gathered and writes put off, to be made together."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from django.db import connection

from apps.core.statements import together
from apps.core.tables import Table, overwriting
from apps.limits.matrix import Kind, Scope
from apps.limits.rules import Subject
from apps.llm_models.models import UnmatchedName
from apps.runs.models import OUTSIZE_COST, Call, Intervention, LedgerEntry, Payload, Run, RunStatus
from apps.workspaces.locks import Lock

RUNS = Table(Run)
CALLS = Table(Call)
LEDGER = Table(LedgerEntry)
PAYLOADS = Table(Payload)
INTERVENTIONS = Table(Intervention)
UNMATCHED_NAMES = Table(UnmatchedName)

_state_of = attrgetter(*Run.STATE_FIELDS)
_UPDATE_RUN = overwriting(*Run.STATE_FIELDS, *Run.OTHER_CHANGING_FIELDS)
# SQLite rewrites every index on a column that is set, even to the value that it had.
_UPDATE_RUN_IN_SAME_STATE = overwriting(*Run.OTHER_CHANGING_FIELDS)
_UPDATE_CALL = overwriting("due_at")
_QUEUE_HEADS = """
    SELECT (SELECT min(run.id) FROM runs_run AS run WHERE run.project_id = project.id AND run.status = 'on_hold'),
           project.id
    FROM projects_project AS project WHERE project.workspace_id = %s
"""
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
    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        # Each row is one object for the whole transaction, so that no change to it is lost.
        self._runs: dict[str, Run | None] = {}
        self._stored_states: dict[int, object] = {}
        self._calls: dict[ReportKey, Call | None] = {}
        self._reports: dict[ReportKey, list[LedgerEntry]] = {}

        self._new_runs: dict[int, Run] = {}
        self._changed_runs: dict[int, Run] = {}
        self._changed_calls: dict[int, Call] = {}
        self._new_entries: list[LedgerEntry] = []
        self._new_payloads: list[Payload] = []
        self._new_interventions: list[Intervention] = []
        self._unmatched_names: set[str] = set()

    def load_runs(self, external_ids: Iterable[str]) -> None:
        missing = {external_id for external_id in external_ids if external_id not in self._runs}
        keys = [(self._lock.workspace_id, external_id) for external_id in missing]
        self._runs.update(dict.fromkeys(missing))
        RUNS.load(["workspace_id", "external_id"], keys, self._keep)

    def run(self, external_id: str) -> Run | None:
        if external_id not in self._runs:
            self.load_runs([external_id])
        return self._runs[external_id]

    def runs_by_id(self, ids: Iterable[int]) -> list[Run]:
        self.flush()
        return self._keep(RUNS.find(["id"], [(pk,) for pk in ids]))

    def running_under(self, subject: Subject, kind: Kind = Kind.TOKENS, more_than: int = -1) -> list[Run]:
        self.flush()
        condition = f"status = 'running' AND {kind.value} > %s"
        if subject.scope == Scope.WORKSPACE:
            return self._keep(RUNS.where(f"workspace_id = %s AND {condition}", subject.id, more_than))
        # Through the project, whose index leaves out finished runs.
        runs = RUNS.where(f"project_id = %s AND {condition}", subject.project_id, more_than)
        return self._keep(run for run in runs if subject.scope == Scope.PROJECT or run.workflow_id == subject.id)

    def leased(self) -> list[Run]:
        """Those that lapse without a heartbeat: Running ones, and attended ones On Hold."""
        self.flush()
        condition = "workspace_id = %s AND status IN ('running', 'on_hold') AND due_at IS NOT NULL"
        return self._keep(RUNS.where(condition, self._lock.workspace_id))

    def queue_heads(self) -> list[tuple[int, int]]:
        """The id of each project's oldest waiting run, with the project's."""
        self.flush()
        with connection.cursor() as cursor:
            cursor.execute(_QUEUE_HEADS, [self._lock.workspace_id])
            return [(run_id, project_id) for run_id, project_id in cursor.fetchall() if run_id]

    def queue(self, project_id: int) -> Iterator[Run]:
        """Oldest first, in growing pages: usually one slot is free, but there may be thousands."""
        self.flush()
        after, size = 0, 2
        while True:
            condition = "project_id = %s AND status = %s AND id > %s ORDER BY id LIMIT %s"
            page = self._keep(RUNS.where(condition, project_id, RunStatus.ON_HOLD.value, after, size))
            yield from page
            if len(page) < size:
                return
            after, size = page[-1].pk, min(size * 8, 2000)

    def _keep(self, runs: Iterable[Run]) -> list[Run]:
        kept = []
        for run in runs:
            self._stored_states[run.id] = _state_of(run)
            known = self._runs[run.external_id] = self._runs.get(run.external_id) or run
            kept.append(known)
        return kept

    def payload(self, run: Run) -> str | None:
        self.flush()
        return next((payload.text for payload in PAYLOADS.find(["id"], [(run.id,)])), None)

    def load_reports(self, keys: Iterable[ReportKey]) -> None:
        missing = {key for key in keys if key not in self._reports}
        unknown_calls = missing - self._calls.keys()
        for key in missing:
            self.expect_nothing(key)
        LEDGER.load(["run_id", "report_id"], missing, self._keep_entries)
        CALLS.load(["run_id", "external_id"], unknown_calls, self._keep_calls)

    def _keep_entries(self, entries: Iterable[LedgerEntry]) -> None:
        for entry in entries:
            self._reports[entry.run_id, entry.report_id or ""].append(entry)

    def expect_nothing(self, key: ReportKey) -> None:
        """For an id that cannot be in the database yet, so that it is not looked for."""
        self._reports.setdefault(key, [])
        self._calls.setdefault(key, None)

    def report(self, run: Run, report_id: str) -> tuple[Call | None, list[LedgerEntry]]:
        key = run.id, report_id
        if key not in self._reports:
            self.flush()
            self.load_reports([key])
        return self._calls[key], self._reports[key]

    def known_call(self, run: Run, call_id: str | None) -> Call | None:
        """Reads nothing: whoever counts usage under an id has looked its call up."""
        return self._calls.get((run.id, call_id or ""))

    def sum_between(self, run: Run, first_id: str, last_id: str) -> list[int]:
        """The amounts of the run's entries whose report ids lie in this range."""
        self.flush()
        with connection.cursor() as cursor:
            cursor.execute(_SUMS, [run.id, first_id, last_id])
            return [int(amount or 0) for amount in cursor.fetchone()]

    def outsize_costs(self) -> int:
        """Their sum in the workspace's whole ledger and its open reservations."""
        self.flush()
        with connection.cursor() as cursor:
            cursor.execute(_OUTSIZE_COSTS, [self._lock.workspace_id] * 2)
            return sum(int(cost or 0) for (cost,) in cursor.fetchall())

    def open_calls(self, run: Run) -> list[Call]:
        self.flush()
        return self._keep_calls(CALLS.where("run_id = %s AND due_at IS NOT NULL ORDER BY id", run.id))

    def _keep_calls(self, calls: Iterable[Call]) -> list[Call]:
        kept = []
        for call in calls:
            key = call.run_id, call.external_id
            known = self._calls[key] = self._calls.get(key) or call
            kept.append(known)
        return kept

    def add_run(self, run: Run) -> None:
        self._runs[run.external_id] = self._new_runs[run.id] = run

    def save_run(self, run: Run) -> None:
        if run.id not in self._new_runs:
            self._changed_runs[run.id] = run

    def save_call(self, call: Call) -> None:
        self._calls[call.run_id, call.external_id] = self._changed_calls[call.id] = call

    def add_entry(self, entry: LedgerEntry) -> None:
        self._new_entries.append(entry)
        if entry.report_id and (known := self._reports.get((entry.run_id, entry.report_id))) is not None:
            known.append(entry)

    def newest_entry(self) -> LedgerEntry:
        """The one that has just been added."""
        return self._new_entries[-1]

    def add_payload(self, run: Run, text: str) -> None:
        self._new_payloads.append(PAYLOADS.new(id=run.id, workspace_id=run.workspace_id, text=text))

    def add_intervention(self, run: Run, limit_id: int, effect: Intervention.Effect) -> None:
        self._new_interventions.append(
            INTERVENTIONS.new(
                id=self._lock.next_id(),
                workspace_id=run.workspace_id,
                run_id=run.id,
                limit_id=limit_id,
                effect=effect,
                at=self._lock.now,
            )
        )

    def add_unmatched_name(self, name: str) -> None:
        self._unmatched_names.add(name)

    def _update_runs(self) -> None:
        states = {pk: _state_of(run) for pk, run in self._changed_runs.items()}
        same = states.items() <= self._stored_states.items()
        RUNS.insert(self._changed_runs.values(), _UPDATE_RUN_IN_SAME_STATE if same else _UPDATE_RUN)
        self._stored_states |= states

    def flush(self) -> None:
        lock = self._lock
        names = [
            UNMATCHED_NAMES.new(id=lock.next_id(), workspace_id=lock.workspace_id, name=name, first_seen_at=lock.now)
            for name in self._unmatched_names
        ]
        with together():
            RUNS.insert(self._new_runs.values())
            self._update_runs()
            CALLS.insert(self._changed_calls.values(), _UPDATE_CALL)
            LEDGER.insert(self._new_entries)
            PAYLOADS.insert(self._new_payloads)
            INTERVENTIONS.insert(self._new_interventions)
            UNMATCHED_NAMES.insert(names, "ON CONFLICT DO NOTHING")
        for pending in (
            self._new_runs,
            self._changed_runs,
            self._changed_calls,
            self._new_entries,
            self._new_payloads,
            self._new_interventions,
            self._unmatched_names,
        ):
            pending.clear()
