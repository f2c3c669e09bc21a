"""Calendar windows in a workspace's timezone."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from apps.counters.counter import Window
from apps.limits.matrix import Period

INSTANT = timedelta(microseconds=1)
_WEEKDAYS = {"monday": 0, "sunday": 6}


class Calendar:
    def __init__(self, timezone: str, week_start: str) -> None:
        self.zone = ZoneInfo(timezone)
        self._first_weekday = _WEEKDAYS[week_start]
        self._latest: dict[str, Window] = {}

    def window(self, period: str, moment: datetime) -> Window:
        window = self._latest.get(period)
        if window is None or not window.start <= moment < window.end:
            day = moment.astimezone(self.zone).date()
            window = self._window_of(period, day)
            if moment >= window.end:  # the clocks went back over midnight, so the new day had already begun
                window = self._window_of(period, day + timedelta(days=1))
            self._latest[period] = window
        return window

    def end_of(self, day: date) -> datetime:
        return self._midnight(day + timedelta(days=1))

    def _window_of(self, period: str, day: date) -> Window:
        if period == Period.DAY:
            first, after = day, day + timedelta(days=1)
        elif period == Period.WEEK:
            first = day - timedelta(days=(day.weekday() - self._first_weekday) % 7)
            after = first + timedelta(days=7)
        else:
            first = day.replace(day=1)
            after = (first + timedelta(days=31)).replace(day=1)
        return Window(self._midnight(first), self._midnight(after), first.isoformat())

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)
