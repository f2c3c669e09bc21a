"""What the periodic jobs cost at rest, and how fast a backlog is delivered. Import it only after django.setup()."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from django.conf import settings
from django.utils.module_loading import import_string

from apps.alerts.forecasting import Forecaster
from apps.alerts.models import Notification
from apps.alerts.services import create_recipient
from apps.alerts.tasks import forecast_limits
from apps.events.models import EventType
from apps.events.outbox import Outbox
from apps.events.services import create_webhook
from apps.workspaces.access import Access
from apps.workspaces.locks import locked
from benchmarks.harness import free_port
from benchmarks.interfaces_cases import Timing, timed
from benchmarks.interfaces_seed import new_workspace
from config.celery import app as celery

BACKLOG = 300


def at_rest() -> Iterator[Timing]:
    """How much of each second the jobs take while nothing happens."""
    celery.loader.import_default_modules()
    celery.finalize()
    forecasts = Forecaster(rest_per_second_of_work=0)
    # The task rests as it goes, so this times its work alone. It forecasts an idle workspace once an hour.
    costs = {"hourly forecasts": timed("", "", forecasts.run, 1).milliseconds / 3600}
    for entry in celery.conf.beat_schedule.values():
        job = forecasts.run if entry["task"] == forecast_limits.name else celery.tasks[entry["task"]]
        costs[entry["task"].rpartition(".")[2]] = timed("", "", job).milliseconds / entry["schedule"]
    for name in settings.SWEEP_FUNCTIONS:
        costs[name.rpartition(".")[2]] = (
            timed("", "", import_string(name)).milliseconds / settings.SWEEP_INTERVAL_SECONDS
        )
    for name, milliseconds in {"all": sum(costs.values()), **costs}.items():
        yield Timing("Periodic jobs at rest, in each second", name, milliseconds)


def deliveries() -> Iterator[Timing]:
    """A worker must be running. The bad receivers stay, so each case after theirs has them too."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        bad = [f"http://127.0.0.1:{port}/" for port in (free_port(), silent.getsockname()[1])]
        cases: list[tuple[str, Callable[[Access, list[str]], None], list[str]]] = [
            ("webhook", _queue_events, []),
            ("alert", _queue_alerts, []),
            ("webhook, beside a dead and a silent one", _queue_events, bad),
            ("alert, beside a dead and a silent one", _queue_alerts, bad),
        ]
        for number, (case, queue, others) in enumerate(cases):
            with _receiver() as (url, arrivals):
                queue(new_workspace(f"sender-{number}"), [*others, url])
                deadline = time.monotonic() + 60
                while len(arrivals) < BACKLOG:
                    assert time.monotonic() < deadline, f"only {len(arrivals)} arrived"
                    time.sleep(0.05)
            yield Timing("Delivery of a backlog, each", case, 1000 * (arrivals[-1] - arrivals[0]) / (BACKLOG - 1))


def _queue_events(access: Access, urls: list[str]) -> None:
    for url in urls:
        create_webhook(access, url=url)
    with locked(access.workspace_id) as lock:
        outbox = Outbox(lock)
        for number in range(BACKLOG):
            outbox.add(EventType.RUN_SKIPPED, {"id": f"run-{number}"})
        outbox.flush()


def _queue_alerts(access: Access, urls: list[str]) -> None:
    recipients = [create_recipient(access, channel="slack", address=url) for url in urls]
    with locked(access.workspace_id) as lock:
        Notification.objects.bulk_create(
            Notification(workspace_id=access.workspace_id, recipient=recipient, due_at=lock.now)
            for recipient in recipients * BACKLOG
        )


@contextmanager
def _receiver() -> Iterator[tuple[str, list[float]]]:
    arrivals: list[float] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            arrivals.append(time.perf_counter())
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", arrivals
        server.shutdown()
