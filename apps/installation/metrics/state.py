"""Figures for the whole installation, read from the database at each scrape. Only open work is read, never history."""

import math
from collections.abc import Iterator
from datetime import datetime

from django.db import Error
from django.db.models import Count, Min
from prometheus_client.core import GaugeMetricFamily

from apps.core import clock
from apps.core.database import as_outage
from apps.events import feed
from apps.events.models import Delivery, Webhook, not_paused
from apps.runs.models import LastSweep, Run, RunStatus
from apps.workspaces.models import Workspace

_OPEN = (RunStatus.RUNNING, RunStatus.ON_HOLD, RunStatus.STOPPING)


def collect() -> list[GaugeMetricFamily]:
    try:
        figures = [*_runs(), *_sweep(), *_webhooks()]
    except Error as error:
        if as_outage(error) is None:
            raise
        figures = []
    return [
        GaugeMetricFamily("runcap_database_up", "1 if this scrape could read the database.", bool(figures)),
        *figures,
    ]


def _runs() -> Iterator[GaugeMetricFamily]:
    # Naming the workspaces lets the index on (workspace, status, id) pass over the finished runs.
    open_runs = Run.objects.filter(workspace_id__in=Workspace.objects.values("pk"), status__in=_OPEN)
    groups = list(open_runs.values_list("workspace_id", "status").annotate(Count("pk"), Min("pk")))
    runs = GaugeMetricFamily("runcap_runs", "Runs that have not finished. on_hold is the queue.", labels=["state"])
    for state in _OPEN:
        runs.add_metric([state.value], sum(count for _, status, count, _ in groups if status == state))
    yield runs
    first_in_line = [first for _, status, _, first in groups if status == RunStatus.ON_HOLD]
    oldest = Run.objects.filter(pk__in=first_in_line).aggregate(at=Min("created_at"))["at"]
    yield GaugeMetricFamily("runcap_queue_oldest_wait_seconds", "The longest wait of a run On Hold.", _since(oldest))


def _sweep() -> Iterator[GaugeMetricFamily]:
    last_sweep = LastSweep.objects.first()
    lag = _since(last_sweep.at) if last_sweep else math.inf
    if last_sweep and (ahead := last_sweep.at - clock.now()) > clock.TOLERANCE:  # none since the clock went back
        lag = ahead.total_seconds()
    yield GaugeMetricFamily("runcap_sweep_lag_seconds", "Time since any schedule began a sweep.", lag)


def _webhooks() -> Iterator[GaugeMetricFamily]:
    webhooks = Webhook.objects.filter(enabled=True, deleted_at=None)
    waiting = Delivery.objects.filter(webhook__in=webhooks, due_at__isnull=False)
    queued = waiting.aggregate(count=Count("pk"), due=Min("due_at", filter=not_paused("webhook__")))
    backlog, due = queued["count"], [queued["due"]]
    # Workers make the deliveries, so with none running the backlog is in the events.
    rows = webhooks.values_list("workspace_id", "cursor", "event_types", "paused_until")
    for workspace_id, cursor, types, pause in rows:
        new = feed.events_after(workspace_id, cursor).filter(type__in=types).aggregate(count=Count("pk"), due=Min("at"))
        backlog += new["count"]
        due.append(new["due"] and max(new["due"], pause or new["due"]))
    yield GaugeMetricFamily("runcap_webhook_backlog", "Events still to be delivered, retries included.", backlog)
    yield GaugeMetricFamily(
        "runcap_webhook_lag_seconds", "How late the most overdue delivery is.", max(map(_since, due))
    )


def _since(moment: datetime | None) -> float:
    return max((clock.now() - moment).total_seconds(), 0) if moment else 0
