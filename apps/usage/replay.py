"""What a proposed limit would have done to the recorded runs, by the rules that enforce limits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from django.db.models import Case, Count, Q, QuerySet, Value, When

from apps.core.database import snapshot
from apps.counters.counter import Window
from apps.limits.matrix import SPENDING_KINDS, Kind, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Standing
from apps.runs import rules
from apps.runs.models import Intervention, LedgerEntry, Run
from apps.usage.candidates import id_at, using_more_than
from apps.usage.grouping import BLOCK_NUMBER, days_of, windows_in
from apps.usage.models import BLOCK, BlockUsage, ModelUse
from apps.usage.selectors import where_held
from apps.usage.sums import DAY, Summary, inside, last_days, place_of, summed, unindexed
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.permissions import Permission

DAYS = 90
# A run that was triggered up to this long before the first window may still have been running in it.
_LOOKING_BACK = timedelta(days=1)
_ENTRIES_AT_ONCE = 256
Effect = Intervention.Effect


@dataclass
class ReplayedWindow:
    window: Window
    used: int = 0  # as recorded, with nothing refused
    filled_at: datetime | None = None
    skipped: int = 0
    stopped: int = 0


class AffectedRun(NamedTuple):
    run: Run
    effect: str


@dataclass
class Replay:
    cap: Cap
    span: Window
    windows: list[ReplayedWindow] = field(default_factory=list)  # none for a per-run limit
    skipped: int = 0
    stopped: int = 0
    runs: list[AffectedRun] = field(default_factory=list)  # the newest that the actor may see

    @property
    def filled(self) -> list[ReplayedWindow]:
        return [window for window in self.windows if window.filled_at]


class _FullSpan(NamedTuple):
    """The limit stood where a rule refuses, from one id of the workspace's until another."""

    of: ReplayedWindow
    standing: Standing  # as it was at the start
    start_id: int
    end_id: int
    start: datetime


class _Affected(NamedTuple):
    """The runs that one span could have touched, and what picks out those that it did."""

    candidates: QuerySet[Run]
    skipped: Q
    stopped: Q  # unless it was skipped
    window: ReplayedWindow | None = None


_NONE = Q(pk__in=[])


def replay(access: Access, reading: Reading, cap: Cap, most_runs: int) -> Replay:
    """For a limit per run, day, week or month, as if it had been there throughout."""
    access.require(Permission.LIMIT_READ, cap.subject.project_id)
    span = last_days(reading, DAYS)
    windows = windows_in(reading.configuration.calendar, cap.period, span) if cap.has_window else []
    if windows:  # only a whole window can tell whether it would have filled
        span = span._replace(start=windows[0].start, label=windows[0].label)

    def read(summary: Summary) -> Replay:
        result = Replay(cap, span, [ReplayedWindow(window) for window in windows])
        if cap.has_window:
            affected = list(_affected_by(summary, cap, _full_spans(reading, summary, cap, result.windows)))
        else:
            affected = [_affected_per_run(reading, summary, cap)]
        for each in reversed(affected):
            _count(result, each, access, most_runs)
        return result

    with snapshot():
        return summed(reading, span, read)


def _skips(standing: Standing) -> bool:
    return rules.on_trigger([standing]).outcome == rules.Outcome.REFUSE


def _stops(standing: Standing) -> bool:
    return rules.on_usage([standing]).outcome == rules.Outcome.REFUSE


def _affected_per_run(reading: Reading, summary: Summary, cap: Cap) -> _Affected:
    workspace_id, start = summary.workspace_id, summary.window.start
    # Under its maximum, at it, and over it: the rules tell nothing else apart.
    usages = {"lt": cap.maximum - 1, "exact": cap.maximum, "gt": cap.maximum + 1}
    stopped = [Q((f"{cap.kind}__{side}", cap.maximum)) for side, used in usages.items() if _stops(Standing(cap, used))]
    runs = Run.objects.filter(supervisor=False, start_position__isnull=False, created_at__gte=start)
    workflows = [pk for pk, workflow in reading.configuration.workflows.items() if cap.subject in workflow.subjects]
    if workflows:
        first, *others = using_more_than(summary, cap.kind, dict.fromkeys(workflows, max(cap.maximum - 1, 0)))
        runs = runs.filter(pk__in=first.union(*others, all=True))
    else:
        runs = runs.filter(pk__range=(id_at(workspace_id, start - _LOOKING_BACK), first_id(workspace_id + 1)))
    return _Affected(runs.filter(unindexed(place_of(cap.subject))), _NONE, reduce(or_, stopped, _NONE))


def _full_spans(reading: Reading, summary: Summary, cap: Cap, windows: Sequence[ReplayedWindow]) -> list[_FullSpan]:
    def refuses(used: int) -> bool:
        return _skips(standing := Standing(cap, used)) or _stops(standing)

    found = []
    for each, blocks in zip(windows, _blocks(reading, summary, cap, windows), strict=True):
        # The ids at which it became full and, after a reversal, had room again, with what was then used.
        is_full = refuses(0)
        changes = [(id_at(summary.workspace_id, each.window.start), 0)] if is_full else []
        for block, (change, reversals) in sorted(blocks.items()):
            used = each.used
            # Its entries are read only if the answer can change within it.
            if refuses(max(used - reversals, 0)) != refuses(used + change + reversals):
                for entry_id, amount in _entries(cap, each.window, block).iterator(_ENTRIES_AT_ONCE):
                    used += amount
                    if refuses(used) != is_full:
                        is_full = not is_full
                        changes.append((entry_id, used))
                        if not reversals:
                            break
            each.used += change
        if changes:
            end_id = id_at(summary.workspace_id, each.window.end)
            changes = [*(change for change in changes if change[0] < end_id or refuses(0)), (end_id, 0)]
            for (start_id, used), (until_id, _) in zip(changes[::2], changes[1::2], strict=False):
                found.append(_FullSpan(each, Standing(cap, used), start_id, until_id, each.window.start))
    filling = LedgerEntry.objects.filter(pk__in=[span.start_id for span in found if span.standing.used])
    times = dict(filling.values_list("pk", "recorded_at"))
    spans = [span._replace(start=times.get(span.start_id, span.start)) for span in found]
    for span in reversed(spans):
        span.of.filled_at = span.start
    return spans


def _blocks(
    reading: Reading, summary: Summary, cap: Cap, windows: Sequence[ReplayedWindow]
) -> list[dict[int, tuple[int, int]]]:
    """For each window, what each block of the ledger added in all, and what its reversals took away."""
    measures = [cap.kind, f"{cap.kind}_reversed"] if cap.kind in SPENDING_KINDS else [cap.kind]
    rolled = BlockUsage.objects.filter(
        workspace_id=summary.workspace_id, scope=cap.subject.scope, subject_id=cap.subject.id, day__gte=summary.days[0]
    )
    rows = [
        *(rolled.values_list(DAY, BLOCK_NUMBER, *measures) if summary.rolled_to else ()),
        *summary.unrolled([DAY, BLOCK_NUMBER], inside(place_of(cap.subject)), measures),
    ]
    blocks: list[dict[int, tuple[int, int]]] = [defaultdict(lambda: (0, 0)) for _ in windows]
    calendar = reading.configuration.calendar
    on = {day: blocks[index] for index, each in enumerate(windows) for day in days_of(calendar, each.window)}
    for day, block, change, *reversals in rows:
        if day in on:  # else a new day began since the reading
            on[day][block] = on[day][block][0] + change, on[day][block][1] + sum(reversals)
    return blocks


def _entries(cap: Cap, window: Window, block: int) -> QuerySet[Any, tuple[int, int]]:
    """Ids and amounts, in order of arrival."""
    entries = LedgerEntry.objects.filter(
        inside(place_of(cap.subject)),
        pk__gte=block * BLOCK,
        pk__lt=(block + 1) * BLOCK,
        counted_at__gte=window.start,
        counted_at__lt=window.end,
    ).order_by("pk")
    if cap.kind == Kind.EXECUTIONS:
        return entries.filter(kind=LedgerEntry.Kind.EXECUTION).values_list("pk", Value(1))
    return entries.values_list("pk", cap.kind)


def _runs(cap: Cap, from_id: int, until_id: int) -> QuerySet[Run]:
    """Those that started, and that the limit could have touched."""
    runs = Run.objects.filter(pk__gte=from_id, pk__lt=until_id, supervisor=False, start_position__isnull=False)
    if cap.subject.scope == Scope.WORKFLOW:  # its index is by id as well
        return runs.filter(workflow_id=cap.subject.id)
    return runs.filter(unindexed(place_of(cap.subject))) if cap.subject.scope == Scope.PROJECT else runs


def _affected_by(summary: Summary, cap: Cap, spans: Sequence[_FullSpan]) -> Iterator[_Affected]:
    """The queries find when each run met the full limit, and the rules say what that would have done to it.

    Each run is judged by the first span that ended after its trigger, so the runs are read once in all.
    """
    from_id = id_at(summary.workspace_id, summary.window.start - _LOOKING_BACK)
    for window, standing, start_id, end_id, start in spans:
        # It was triggered while the limit was full, or left the queue then.
        started = Q(start_position__gt=start_id) & (Q(pk__gte=start_id) | Q(start_position__lt=end_id))
        if cap.subject.scope == Scope.MODEL:
            met_while_running = _using_model(summary, cap, from_id, start_id, end_id)
        else:
            was_running = Q(start_position__lt=start_id) & (Q(finished_at=None) | Q(finished_at__gt=start))
            met_while_running = was_running | started
        skipped = started & Q(unchecked=False) if _skips(standing) else _NONE
        yield _Affected(_runs(cap, from_id, end_id), skipped, met_while_running if _stops(standing) else _NONE, window)
        from_id = end_id


def _using_model(summary: Summary, cap: Cap, from_id: int, start_id: int, end_id: int) -> Q:
    uses = ModelUse.objects.filter(llm_model_id=cap.subject.id, run_id__gte=from_id, run_id__lt=end_id)
    found = Q(pk__in=uses.filter(last_id__gte=start_id, first_id__lt=end_id).values("run_id"))
    if end_id > (summary.rolled_to or 0):
        tail = summary.tail().filter(llm_model=cap.subject.id, tokens__gt=0, pk__range=(start_id, end_id - 1))
        found |= Q(pk__in=tail.values("run_id"))
    return found


def _count(result: Replay, affected: _Affected, access: Access, most_runs: int) -> None:
    effect = Case(When(affected.skipped, then=Value(Effect.SKIPPED)), default=Value(Effect.STOPPED))
    runs = affected.candidates.filter(affected.skipped | affected.stopped)
    counts = runs.aggregate(all=Count("*"), skipped=Count("pk", filter=affected.skipped))
    totals: list[Replay | ReplayedWindow] = [result, affected.window] if affected.window else [result]
    for total in totals:
        total.skipped += counts["skipped"]
        total.stopped += counts["all"] - counts["skipped"]
    if counts["all"] and (room := most_runs - len(result.runs)):
        newest = (
            runs.filter(unindexed(where_held(access, Permission.RUN_READ, {})))
            .annotate(effect=effect)
            .order_by("-pk")[:room]
        )
        result.runs += [AffectedRun(run, run.effect) for run in newest]
