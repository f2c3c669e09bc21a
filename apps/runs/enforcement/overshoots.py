"""Gathers the overshoots of one transaction, and writes them in one statement."""

from apps.core.tables import Table
from apps.limits.matrix import Kind, Mode
from apps.limits.models import Overshoot
from apps.limits.rules import Cap, Spend
from apps.runs.enforcement.whole_report import WholeReport
from apps.runs.models import Call, LedgerEntry, Run
from apps.workspaces.locks import Lock

_OVERSHOOTS = Table(Overshoot)
_TABLE = Overshoot._meta.db_table
_MERGING = f"""
    ON CONFLICT ("key") DO UPDATE SET excess = {_TABLE}.excess + excluded.excess,
    entries = {_TABLE}.entries + excluded.entries,
    used = CASE WHEN excluded.used > {_TABLE}.used THEN excluded.used ELSE {_TABLE}.used END
"""


def reserved_by(call: Call | None, kind: Kind) -> int | None:
    return Spend(call.estimate, call.cost).of(kind) if call and call.estimate else None


def _series(cap: Cap, run: Run, entry: LedgerEntry, used: int, rise: int) -> str:
    """Usage that nothing stops can go on without end, so it is added to the row of the entry that began it."""
    if cap.mode == Mode.MONITOR and cap.has_window:
        # A large report is not left to another run's row.
        is_large = cap.kind != Kind.EXECUTIONS and 0 < cap.maximum <= 10 * rise
        return f"entry-{entry.id}" if is_large else "window"
    is_unstopped = cap.mode == Mode.MONITOR or (run.supervisor and used > cap.maximum)
    return f"run-{run.id}" if is_unstopped else f"entry-{entry.id}"


class Overshoots:
    def __init__(self, *, backfilled: bool = False) -> None:
        self._backfilled = backfilled
        self._rows: dict[str, Overshoot] = {}

    def add(self, cap: Cap, window: str, run: Run, report: WholeReport, call: Call | None, used: int) -> None:
        """The report has raised the limit's count to `used`. A limit per run has no `window`."""
        entry, shares, rise = report.head, report.shares(cap), report.rise(cap)
        tokens, cost = sum(share.tokens for share in shares), sum(share.cost for share in shares)
        series = _series(cap, run, entry, used, rise)
        key = f"{cap.id}:{window}:{cap.maximum}:{series}{':backfilled' if self._backfilled else ''}"
        # After the maximum was lowered, what had been used before is no overshoot.
        excess = min(rise, max(used - cap.maximum, 0))
        if row := self._rows.get(key):
            row.excess, row.used = row.excess + excess, max(row.used, used)
            if row.entry_id == entry.id:
                row.tokens, row.cost = tokens, cost
            else:
                row.entries += 1
            return
        self._rows[key] = _OVERSHOOTS.new(
            key=key,
            workspace_id=run.workspace_id,
            project_id=run.project_id,
            at=entry.recorded_at,
            limit_id=cap.id,
            limit_name=cap.name,
            kind=cap.kind.value,
            period=cap.period.value,
            mode=cap.mode.value,
            window=window,
            maximum=cap.maximum,
            used=used,
            excess=excess,
            entry_id=entry.id,
            run_id=run.id,
            run_external_id=run.external_id,
            report_id=entry.report_id or "",
            model_name=shares[0].model_name,
            is_estimate=entry.kind == LedgerEntry.Kind.ESTIMATE,
            tokens=tokens,
            cost=cost,
            call_id=call and call.id,
            reserved=reserved_by(call, cap.kind),
            server_tools=bool(call and call.server_tools),
        )

    def flush(self, lock: Lock) -> None:
        if self._rows:
            for row in self._rows.values():
                row.id = lock.next_id()
            _OVERSHOOTS.insert(self._rows.values(), _MERGING)
            self._rows.clear()
