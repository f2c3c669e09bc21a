"""Forecasts each workspace's limits, at a pace that leaves the processor to decisions."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

from apps.alerts import watching
from apps.core import clock
from apps.core.jobs import log_failures
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.models import Limit
from apps.workspaces.models import WorkspaceLock

# Where nothing has happened, only the passing of time can change a forecast, and that is by the day.
_AT_REST = timedelta(hours=1)


class _LastForecast(NamedTuple):
    versions: tuple[int, int]
    at: datetime


class Forecaster:
    """What it remembers only saves work: a new process looks at every workspace."""

    def __init__(self, rest_per_second_of_work: float = 4) -> None:
        self._rest = rest_per_second_of_work
        self._last: dict[int, _LastForecast] = {}

    def run(self) -> None:
        watched = Limit.objects.filter(enabled=True, period__in=CALENDAR_PERIODS).values("workspace_id")
        locks = WorkspaceLock.objects.filter(pk__in=watched).values_list("pk", "config_version", "last_id")
        for workspace_id, config_version, last_id in list(locks):
            current, last = _LastForecast((config_version, last_id), clock.now()), self._last.get(workspace_id)
            if last and last.versions == current.versions and abs(current.at - last.at) < _AT_REST:
                continue
            began = time.thread_time()
            with log_failures(f"forecast for workspace {workspace_id}"):
                watching.look_ahead(workspace_id)
                self._last[workspace_id] = current
            time.sleep(self._rest * (time.thread_time() - began))
