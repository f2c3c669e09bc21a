"""How ledger entries are summed. The job and the selectors share it, and so cut days alike."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from typing import Any

from django.db.models import BigIntegerField, Count, F, Q, QuerySet, Sum
from django.db.models.functions import Coalesce

from apps.core.expressions import LastPassed
from apps.counters.counter import Window
from apps.limits.matrix import Period
from apps.limits.windows import Calendar
from apps.runs.models import LedgerEntry
from apps.usage.models import BLOCK, MODEL

BLOCK_NUMBER = "block"
# How the ledger gives each measure of the sums, and each of their keys that is not simply one of its columns.
_MEASURES = {
    "tokens": Sum("tokens", default=0),
    "executions": Count("pk", filter=Q(kind=LedgerEntry.Kind.EXECUTION)),
    "cost": Sum("cost", default=0),
    "estimated_cost": Sum("cost", filter=Q(cost_estimated__isnull=False), default=0),
    "tokens_reversed": Sum(-F("tokens"), filter=Q(tokens__lt=0), default=0),
    "cost_reversed": Sum(-F("cost"), filter=Q(cost__lt=0), default=0),
}
KEYS = {MODEL: Coalesce(MODEL, 0, output_field=BigIntegerField()), BLOCK_NUMBER: F("id") / BLOCK}


def grouped(entries: QuerySet[LedgerEntry], keys: Iterable[Any], measures: Iterable[str]) -> list[tuple[Any, ...]]:
    """Each row holds the keys, and then the measures."""
    groups = entries.values_list(*(KEYS.get(key, key) for key in keys))
    return list(groups.annotate(**{f"all_{name}": _MEASURES[name] for name in measures}))


def midnight(calendar: Calendar, day: date) -> datetime:
    return calendar.window(Period.DAY, datetime.combine(day, time(12), calendar.zone)).start


def windows_in(calendar: Calendar, period: str, span: Window) -> list[Window]:
    """The period's windows that the span touches, in order."""
    windows = [calendar.window(period, span.start)]
    while windows[-1].end < span.end:
        windows.append(calendar.window(period, windows[-1].end))
    return windows


def days_of(calendar: Calendar, span: Window) -> dict[date, datetime]:
    """When each day that the span touches begins, as limits know it."""
    return {date.fromisoformat(window.label): window.start for window in windows_in(calendar, Period.DAY, span)}


def day_number(starts: Mapping[date, datetime]) -> LastPassed:
    return LastPassed("counted_at", list(starts.values()))


def creation_number(creations: Sequence[int]) -> LastPassed:
    """Of the newest limit that counts the entry, among their sorted `counts_after`."""
    return LastPassed("position", [position + 1 for position in creations])
