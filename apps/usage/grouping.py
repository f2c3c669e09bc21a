"""How ledger entries are summed. The job and the selectors share it, and so cut days alike."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import BigIntegerField, Case, Count, Expression, Q, Sum, Value, When
from django.db.models.functions import Coalesce

from apps.limits.matrix import Period
from apps.limits.windows import Calendar, Window
from apps.runs.models import LedgerEntry
from apps.usage.models import MODEL

INSTANT = timedelta(microseconds=1)
LEDGER_MEASURES = {"used": Sum("tokens", default=0), "started": Count("pk", filter=Q(kind=LedgerEntry.Kind.EXECUTION))}

# How the ledger gives each key of the sums that is not simply one of its columns.
KEYS = {MODEL: Coalesce(MODEL, 0, output_field=BigIntegerField())}


def midnight(calendar: Calendar, day: date) -> datetime:
    return calendar.window(Period.DAY, datetime.combine(day, time(12), calendar.zone)).start


def day_starts(calendar: Calendar, first: datetime, last: datetime) -> dict[date, datetime]:
    """The days from the one that holds `first` to the one that holds `last`, as limits know them."""
    windows = [calendar.window(Period.DAY, first)]
    while windows[-1].end <= last:
        windows.append(calendar.window(Period.DAY, windows[-1].end))
    return {date.fromisoformat(window.label): window.start for window in windows}


def days_of(calendar: Calendar, window: Window) -> dict[date, datetime]:
    return day_starts(calendar, window.start, window.end - INSTANT)


def last_passed(lookup: str, edges: Sequence[Any], offset: int = 0) -> Expression:
    """The index of the last of the sorted `edges` for which `lookup` holds, by binary search; else 0."""
    if len(edges) == 1:
        return Value(offset)
    middle = len(edges) // 2
    later = When(Q((lookup, edges[middle])), then=last_passed(lookup, edges[middle:], offset + middle))
    return Case(later, default=last_passed(lookup, edges[:middle], offset))
