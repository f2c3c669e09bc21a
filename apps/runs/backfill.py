"""Works out the overshoots in the ledger entries that an upgraded installation made before it recorded them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from django.db.models import Q, Sum

from apps.limits.history import LimitHistory
from apps.limits.matrix import SPENDING_KINDS, Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.models import OvershootBackfill
from apps.limits.rules import Cap
from apps.limits.windows import INSTANT
from apps.runs.enforcement.overshoots import Overshoots
from apps.runs.enforcement.store import CALLS, LEDGER
from apps.runs.enforcement.whole_report import WholeReport, amount_of
from apps.runs.models import LedgerEntry, Run
from apps.workspaces.locks import locked

_ENTRIES_AT_ONCE = 5000


def workspaces_to_backfill() -> list[int]:
    return list(OvershootBackfill.objects.values_list("pk", flat=True))


def backfill_overshoots(workspace_id: int) -> None:
    """Takes the lock only to write what it found. Safe to repeat, and in several workers at once."""
    due = OvershootBackfill.objects.filter(pk=workspace_id)
    if (last_id := due.values_list("last_id", flat=True).first()) is None:
        return
    overshoots = _Replay(workspace_id, last_id).run()
    with locked(workspace_id) as lock:
        if due.delete()[0]:
            overshoots.flush(lock)


class _Replay:
    def __init__(self, workspace_id: int, last_id: int) -> None:
        self._configuration = Reading(workspace_id).configuration
        self._history = LimitHistory(self._configuration)
        caps = [cap for cap in self._history.at_their_lowest() if cap.kind != Kind.PARALLEL]
        self._caps: dict[tuple[Scope, int | None], list[Cap]] = defaultdict(list)
        for cap in caps:
            self._caps[cap.subject.scope, cap.subject.id].append(cap)
        self._after, self._last_id = min((cap.counts_after for cap in caps), default=last_id), last_id
        self._large_runs = self._find_large_runs([cap for cap in caps if cap.period == Period.RUN])
        self._counts: dict[tuple[Cap, str | int], int] = defaultdict(int)
        self._run = lru_cache(maxsize=1000)(lambda pk: Run.objects.get(pk=pk))
        self._report = WholeReport()
        self._overshoots = Overshoots(backfilled=True)

    def run(self) -> Overshoots:
        for entry in self._entries():
            self._report.follow(entry)
            for subject in (
                (Scope.WORKSPACE, entry.workspace_id),
                (Scope.PROJECT, entry.project_id),
                (Scope.WORKFLOW, entry.workflow_id),
                (Scope.MODEL, entry.llm_model_id),
            ):
                for cap in self._caps.get(subject, ()):
                    self._count(cap, entry)
        return self._overshoots

    def _entries(self) -> Iterator[LedgerEntry]:
        after = self._after
        while page := LEDGER.where("id > %s AND id <= %s ORDER BY id LIMIT %s", after, self._last_id, _ENTRIES_AT_ONCE):
            yield from page
            after = page[-1].id

    def _find_large_runs(self, per_run: Sequence[Cap]) -> set[int]:
        """Only these are counted, since a count for every run might not fit in memory."""
        large: set[int] = set()
        entries = LedgerEntry.objects.filter(pk__gt=self._after, pk__lte=self._last_id)
        for kind in SPENDING_KINDS:
            if maxima := [cap.maximum for cap in per_run if cap.kind == kind]:
                sums = entries.filter(Q((f"{kind}__gt", 0))).values("run_id").annotate(most=Sum(kind.value))
                large.update(sums.filter(most__gt=min(maxima)).values_list("run_id", flat=True))
        return large

    def _count(self, lowest: Cap, entry: LedgerEntry) -> None:
        if entry.position <= lowest.counts_after or not (lowest.has_window or entry.run_id in self._large_runs):
            return
        calendar = self._configuration.calendar
        window = calendar.window(lowest.period, entry.counted_at) if lowest.has_window else None
        counted_in = lowest, window.label if window else entry.run_id
        used = self._counts[counted_in] = self._counts[counted_in] + amount_of(entry, lowest.kind)
        if used <= lowest.maximum or self._report.rise(lowest) <= 0:
            return
        moment = min(entry.recorded_at, window.end - INSTANT) if window else entry.recorded_at
        cap = self._history.cap_at(lowest.id or 0, moment)
        if cap is None or used <= cap.maximum:
            return
        run = self._run(entry.run_id)
        if window or run.start_position is None or run.start_position > cap.counts_after:
            call_id = self._report.head.report_id
            call = next(iter(CALLS.find(("run_id", "external_id"), [(run.id, call_id)] if call_id else [])), None)
            self._overshoots.add(cap, window.label if window else "", run, self._report, call, used)
