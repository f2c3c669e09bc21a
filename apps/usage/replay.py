"""What a proposed limit would have done to the recorded runs, by the rules that enforce limits."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Case, Count, Q, QuerySet, Value, When

from apps.core.database import snapshot
from apps.limits.matrix import SPENDING_KINDS, Kind, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap, Standing
from apps.limits.windows import Window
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


class _Stretch(NamedTuple):
    """The limit was full from one id of the workspace's until another."""

    of: ReplayedWindow
    start_id: int
    end_id: int
    start: datetime


class _Affected(NamedTuple):
    """The runs that one stretch could have touched, and what picks out those that it did."""

    candidates: QuerySet[Run]
    skipped: Q
    stopped: Q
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
            affected = list(_affected_by(summary, cap, _stretches(reading, summary, cap, result.windows)))
        else:
            affected = [_affected_per_run(reading, summary, cap)]
        for each in reversed(affected):
            _count(result, each, access, most_runs)
        return result

    with snapshot():
        return summed(reading, span, read)


def _affected_per_run(reading: Reading, summary: Summary, cap: Cap) -> _Affected:
    full_at, workspace_id, start = _refused_from(cap, rules.on_usage), summary.workspace_id, summary.window.start
    runs = Run.objects.filter(supervisor=False, start_position__isnull=False, created_at__gte=start)
    workflows = [pk for pk, route in reading.configuration.routes.items() if cap.subject in route.subjects]
    if full_at and workflows:
        first, *others = using_more_than(summary, cap.kind, dict.fromkeys(workflows, full_at - 1))
        runs = runs.filter(pk__in=first.union(*others, all=True))
    else:
        runs = runs.filter(pk__range=(id_at(workspace_id, start - _LOOKING_BACK), first_id(workspace_id + 1)))
    return _Affected(runs.filter(unindexed(place_of(cap.subject))), _NONE, Q((f"{cap.kind}__gte", full_at)))


def _refused_from(cap: Cap, rule: Callable[[Sequence[Standing]], rules.Verdict]) -> int:
    """The least usage at which the rule refuses. Asking it for that spares asking it about every entry."""
    usages = range(cap.maximum + 2)
    return bisect_left(usages, True, key=lambda used: rule([Standing(cap, used)]).outcome == rules.Outcome.REFUSE)


def _stretches(reading: Reading, summary: Summary, cap: Cap, windows: Sequence[ReplayedWindow]) -> list[_Stretch]:
    # A model's limits are not looked at when a run is triggered.
    full_at = _refused_from(cap, rules.on_usage if cap.subject.scope == Scope.MODEL else rules.on_trigger)
    found = []
    for each, blocks in zip(windows, _blocks(reading, summary, cap, windows), strict=True):
        # The ids at which it became full and, after a reversal, had room again, by turns.
        turns = [] if full_at else [id_at(summary.workspace_id, each.window.start)]
        for block, (change, reversals) in sorted(blocks.items()):
            used = each.used
            if used - reversals < full_at <= used + change + reversals:
                for entry_id, amount in _entries(cap, each.window, block).iterator(_ENTRIES_AT_ONCE):
                    if (used < full_at) != (used + amount < full_at):
                        turns.append(entry_id)
                        if not reversals:
                            break
                    used += amount
            each.used += change
        if turns:
            end_id = id_at(summary.workspace_id, each.window.end)
            turns = [*(turn for turn in turns if turn < end_id or not full_at), end_id]
            for start_id, until_id in zip(turns[::2], turns[1::2], strict=False):
                found.append((each, start_id, until_id))
    filling = LedgerEntry.objects.filter(pk__in=[start_id for _, start_id, _ in found] if full_at else [])
    times = dict(filling.values_list("pk", "recorded_at"))
    stretches = [_Stretch(each, first, until, times.get(first, each.window.start)) for each, first, until in found]
    for stretch in reversed(stretches):
        stretch.of.filled_at = stretch.start
    return stretches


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


def _affected_by(summary: Summary, cap: Cap, stretches: Sequence[_Stretch]) -> Iterator[_Affected]:
    """Each run is judged by the first stretch that ended after its trigger, so the runs are read once in all."""
    from_id = id_at(summary.workspace_id, summary.window.start - _LOOKING_BACK)
    for window, start_id, end_id, start in stretches:
        skipped = stopped = _NONE
        if cap.subject.scope == Scope.MODEL:
            uses = ModelUse.objects.filter(llm_model_id=cap.subject.id, run_id__gte=from_id, run_id__lt=end_id)
            stopped = Q(pk__in=uses.filter(last_id__gte=start_id, first_id__lt=end_id).values("run_id"))
            if end_id > (summary.rolled_to or 0):
                tail = summary.tail().filter(llm_model=cap.subject.id, tokens__gt=0, pk__range=(start_id, end_id - 1))
                stopped |= Q(pk__in=tail.values("run_id"))
        else:
            # It was triggered while the limit was full, or its turn came then.
            met_it_full = Q(start_position__gt=start_id) & (Q(pk__gte=start_id) | Q(start_position__lt=end_id))
            skipped = met_it_full & Q(unchecked=False)
            if cap.kind in SPENDING_KINDS:
                was_running = Q(start_position__lt=start_id) & (Q(finished_at=None) | Q(finished_at__gt=start))
                stopped = was_running | met_it_full & Q(unchecked=True)
        yield _Affected(_runs(cap, from_id, end_id), skipped, stopped, window)
        from_id = end_id


def _count(result: Replay, affected: _Affected, access: Access, most_runs: int) -> None:
    effect = Case(When(affected.skipped, then=Value(Effect.SKIPPED)), default=Value(Effect.STOPPED))
    runs = affected.candidates.filter(affected.skipped | affected.stopped)
    counts = runs.aggregate(all=Count("*"), skipped=Count("pk", filter=affected.skipped))
    tallies: list[Replay | ReplayedWindow] = [result, affected.window] if affected.window else [result]
    for tally in tallies:
        tally.skipped += counts["skipped"]
        tally.stopped += counts["all"] - counts["skipped"]
    if counts["all"] and (room := most_runs - len(result.runs)):
        newest = (
            runs.filter(unindexed(where_held(access, Permission.RUN_READ, {})))
            .annotate(effect=effect)
            .order_by("-pk")[:room]
        )
        result.runs += [AffectedRun(run, run.effect) for run in newest]
