"""Where usage went past a maximum."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from apps.audit.models import AuditEntry
from apps.core import money
from apps.limits.matrix import Kind, Period
from apps.limits.meter import Reading
from apps.limits.models import Increase
from apps.limits.rules import Cap
from apps.limits.windows import Window
from apps.runs.models import Run
from apps.usage.grouping import INSTANT, days_of, windows_in
from apps.usage.sums import Summary


class Overshoot(NamedTuple):
    at: datetime
    limit_id: int
    limit_name: str
    kind: Kind
    used: int
    maximum: int
    # Which of the limit's counts it was: a window's end, or a run's id.
    counted_in: datetime | str
    run: Run | None = None


def _recorded(figure: str | int | None) -> int:
    """From a run or the audit trail, where money is a string. What was used can be more than any maximum."""
    return money.parse(figure, largest=2**63) if isinstance(figure, str) else figure or 0


class Maxima:
    """What each limit allowed in the past."""

    def __init__(self, workspace_id: int, changes: Iterable[AuditEntry]) -> None:
        """`changes` are the limits' audit entries, from the earliest time that will be asked about until now."""
        self._changes: dict[int | None, list[AuditEntry]] = defaultdict(list)
        for entry in sorted(changes, key=lambda entry: entry.pk):
            self._changes[entry.entity_id].append(entry)
        # By limit and increase: its amount, and when it began and ended.
        self._increases: dict[int | None, dict[int, tuple[int, datetime, datetime]]] = defaultdict(dict)
        for record in Increase.history.filter(workspace_id=workspace_id).order_by("history_id"):
            spans = self._increases[record.limit_id]
            if record.id in spans:
                amount, began, ended = spans[record.id]
                spans[record.id] = amount, began, min(ended, record.history_date)
            elif record.status == Increase.Status.GRANTED:
                spans[record.id] = record.amount, record.history_date, record.until

    def lowest(self, cap: Cap) -> int:
        earlier = (_recorded(entry.before["maximum"]) for entry in self._changes[cap.id] if entry.before)
        return min([cap.base_maximum, *earlier])

    def highest(self, cap: Cap, start: datetime, end: datetime) -> int:
        saved = []
        for entry in self._changes[cap.id]:
            if entry.before and entry.at >= start:
                saved.append(_recorded(entry.before["maximum"]))
                if entry.at > end:
                    break
        else:
            saved.append(cap.base_maximum)
        increases = self._increases[cap.id].values()
        return max(saved) + sum(amount for amount, began, ended in increases if began <= end and ended > start)


def overshoots(
    reading: Reading, summary: Summary, span: Window, caps: Sequence[Cap], runs: Iterable[Run], maxima: Maxima
) -> list[Overshoot]:
    """The furthest that each count went, newest first.

    Stopped runs tell of a limit that has since been raised or removed. The sums tell of usage that stopped nothing.
    """
    furthest: dict[tuple[int, Any], Overshoot] = {}
    for each in (*_of_runs(reading, caps, runs, maxima), *_of_windows(reading, summary, span, caps, maxima)):
        known = furthest.get((each.limit_id, each.counted_in))
        if each.used - each.maximum > (known.used - known.maximum if known else 0):
            furthest[each.limit_id, each.counted_in] = each._replace(at=known.at, run=known.run) if known else each
    return sorted(furthest.values(), key=lambda each: each.at, reverse=True)


def _of_windows(
    reading: Reading, summary: Summary, span: Window, caps: Sequence[Cap], maxima: Maxima
) -> Iterator[Overshoot]:
    calendar, caps = reading.configuration.calendar, [cap for cap in caps if cap.has_window]
    histories = summary.histories({(cap.subject, cap.kind, cap.counts_after) for cap in caps})
    windows = {
        period: [
            (window, slice(summary.days.index(min(days)), summary.days.index(max(days)) + 1))
            for window in windows_in(calendar, period, span)
            for days in [days_of(calendar, window)]
        ]
        for period in {cap.period for cap in caps}
    }
    for cap in caps:
        history, lowest = histories[cap.subject, cap.kind, cap.counts_after], maxima.lowest(cap)
        for window, days in windows[cap.period]:
            if (used := sum(history[days])) > lowest:
                maximum, at = maxima.highest(cap, *window[:2]), min(window.end - INSTANT, reading.now)
                yield Overshoot(at, cap.id or 0, cap.name, cap.kind, used, maximum, window.end)


def _of_runs(reading: Reading, caps: Sequence[Cap], runs: Iterable[Run], maxima: Maxima) -> Iterator[Overshoot]:
    per_run = {cap for cap in caps if cap.period == Period.RUN}
    for run in runs:
        at = run.stopped_at or run.finished_at or run.created_at
        for limit in run.limits or ():
            kind = Kind(limit["kind"])
            used, maximum = _recorded(limit["used"]), _recorded(limit["maximum"])
            if limit["period"] == Period.RUN:
                yield Overshoot(at, limit["id"], limit["name"], kind, getattr(run, kind), maximum, run.external_id, run)
            elif limit["resets_at"]:
                window_end = datetime.fromisoformat(limit["resets_at"])
                yield Overshoot(at, limit["id"], limit["name"], kind, used, maximum, window_end, run)
        route = reading.configuration.routes.get(run.workflow_id)
        for cap in per_run.intersection(route.caps if route else ()):
            if (run.start_position or 0) > cap.counts_after:
                maximum = maxima.highest(cap, run.created_at, run.finished_at or reading.now)
                used = getattr(run, cap.kind)
                yield Overshoot(at, cap.id or 0, cap.name, cap.kind, used, maximum, run.external_id, run)
