"""A list finds its page without reading the workspace's history."""

import copy
from contextlib import contextmanager

from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.alerts.models import Alert, Notification
from apps.audit.models import AuditEntry
from apps.events.models import Delivery, Event
from apps.limits.models import Increase
from apps.projects.models import Project
from tests.api import Api
from tests.policies.calls import publish, refund_request

HISTORY = 2000

# A filter that nothing matches is the one that would read everything.
LISTS = [
    *(
        f"/runs?{query}"
        for query in (
            *("", "status=skipped", "status=failed", "reason=limit_full", "reason=withdrawn"),
            *("project=core", "project=idle", "workflow=core/review", "workflow=idle/rest", "workflow=review"),
            *("project=core&status=failed", "workflow=core/review&status=failed", "project=core&reason=withdrawn"),
        )
    ),
    "/runs/long/usage?",
    *(
        f"/decisions?{query}"
        for query in (
            *("", "state=pending", "state=expired", "state=awaiting_approval", "result=allow", "result=block"),
            *("action=refund.create", "action=other", "unauthorized=true", "unresolved=true"),
            *("exceeded=true", "since=2030-01-01T00:00:00Z", "until=2020-01-01T00:00:00Z"),
            *("policy=refunds", "policy=refunds&verdict=block", "policy=refunds&state=rejected"),
        )
    ),
    "/policies/refunds/counters/refunded?",
    *(
        f"/audit?{query}"
        for query in (
            *("", "entity_type=project", "entity_type=price", "entity_type=project&entity_id=0", "entity_id=0"),
            *("limit_id=999999", "actor=nobody", "since=2030-01-01T00:00:00Z", "until=2020-01-01T00:00:00Z"),
        )
    ),
    *(f"/increases?{query}" for query in ("", "status=ended", "status=granted", "status=lapsed", "limit_id=999999")),
    *(f"/webhooks/{{webhook}}/deliveries?{query}" for query in ("", "status=pending", "status=failed")),
    "/alert-recipients/{recipient}/deliveries?",
    *("/alerts?", "/events?", "/limits?"),
]
# For a key that may see only a project with no history, or only its own decisions.
NARROW_LISTS = ["/runs?", "/audit?", "/alerts?", "/increases?", "/decisions?"]
# No index answers these. Each reads one run's entries, the alerts, or what people have changed by hand.
STILL_READS_MORE = {
    "admin /runs/long/usage?",
    "admin /increases?status=lapsed",
    "narrow /increases?",
    "narrow /alerts?",
}


def multiply(row, **numbered):
    copies = [copy.copy(row) for _ in range(HISTORY)]
    for number, each in enumerate(copies):
        each.pk = None
        for name, values in numbered.items():
            setattr(each, name, values[number])
    type(row).objects.bulk_create(copies)


def make_history(api):
    api.workflow("idle/rest")
    publish(api)
    api.start(id="long")
    recipient = api.create("/alert-recipients", channel="email", address="alerts@example.com")["id"]
    limit = api.limit(1, "executions", "core")
    api.start()
    for first in range(0, HISTORY, 1000):
        api.batch(*[{"op": "start", "workflow": "core/review"}] * 1000)
        api.batch(*[{"op": "usage", "run": "long", "model": "opus", "tokens": 1}] * 1000)
        for part in range(first, first + 1000, 100):
            api.batch(*[{"op": "decide", **refund_request(1, f"c{n}")} for n in range(part, part + 100)])

    increase = api.create(f"/limits/{limit['id']}/increases", amount=1, until="2027-03-20")
    api.post(f"/increases/{increase['id']}/end")
    webhook = api.create("/webhooks", url="https://hooks.invalid/")["id"]  # no worker runs, so nothing is sent
    api.create(f"/webhooks/{webhook}/test")
    events = list(Event.objects.filter(type="run.skipped").values_list("pk", flat=True))
    multiply(Increase.objects.get())
    multiply(Delivery.objects.get(), event_id=events)
    multiply(Alert.objects.earliest("pk"), id=events, maximum=range(2, 2 + HISTORY))
    multiply(Notification.objects.earliest("pk"), alert_id=events)
    entry = AuditEntry.objects.filter(entity_type="project").earliest("pk")
    multiply(entry, number=range(10**6, 10**6 + HISTORY))
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")
    return {"webhook": webhook, "recipient": recipient}


@contextmanager
def rows_read():
    """Yields a list whose sum is, afterwards, about how many rows the database looked at."""
    counts = []
    if connection.vendor == "sqlite":
        connection.connection.set_progress_handler(lambda: counts.append(20), 100)  # a row takes 5 steps or so
        yield counts
        connection.connection.set_progress_handler(None, 0)
        return
    with CaptureQueriesContext(connection) as queries:
        yield counts
    with connection.cursor() as cursor:
        for query in [each["sql"] for each in queries if each["sql"].startswith("SELECT")]:
            cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
            nodes = [cursor.fetchone()[0][0]["Plan"]]
            for node in nodes:
                nodes += node.get("Plans", [])
                if "Scan" in node["Node Type"]:
                    counts.append((node["Actual Rows"] + node.get("Rows Removed by Filter", 0)) * node["Actual Loops"])


def test_no_list_reads_the_history(api, workspace):
    ids, idle = make_history(api), Project.objects.get(slug="idle")
    lead, agent = Api.of(workspace, projects=[idle]), Api.of(workspace, "Services")
    requests = [("admin", api, path) for path in LISTS]
    requests += [("narrow", agent if "decisions" in path else lead, path) for path in NARROW_LISTS]
    scans = []
    for who, caller, path in requests:
        url = f"{path.format_map(ids)}&page_size=5"
        caller.get(url)
        with rows_read() as counts:
            caller.get(url)
        if sum(counts) > HISTORY / 2 and f"{who} {path}" not in STILL_READS_MORE:
            scans.append(f"{who} {path}")
    assert not scans, "\n".join(scans)
