"""An installation for the interfaces benchmark. Import it only after django.setup().

It is lopsided: one workflow has two thirds of the runs, and whatever is rare is also the oldest, so that a filter
which lacks an index must read everything to find it.
"""

from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.models import Min
from django.test import Client

from apps.accounts.services import make_admin
from apps.alerts.models import Alert, Notification
from apps.alerts.services import create_recipient
from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.core import clock
from apps.counters.models import RollingTotal
from apps.declarative.reading import config_from
from apps.declarative.services import apply
from apps.events.models import Delivery, Event, Webhook
from apps.events.services import create_webhook
from apps.limits.models import Limit
from apps.policies.models import Decision, Policy, PolicyVerdict
from apps.runs.models import LedgerEntry, Run
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.models import Workflow
from apps.workspaces.access import Access, command_access
from apps.workspaces.locks import Lock, first_id, locked
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.keys import create_key
from apps.workspaces.services.workspaces import create_workspace
from benchmarks.history import insert_rows
from benchmarks.interfaces_cases import WORKFLOWS_IN_A_PROJECT, Credentials, Size, document

_DAYS = 400
_RARE = "n < 12"
# Nothing is ever due for these receivers. A closed port on loopback, in case.
_NOWHERE = "http://127.0.0.1:1/"


def seed(size: Size) -> Credentials:
    with clock.set_to(clock.now() - timedelta(days=_DAYS + 1)):
        access = new_workspace("big", "America/Sao_Paulo")
        apply(access, config_from(document(size.projects)))
    keys = {
        name: create_key(access, name=name, role=role_by_name(access, role))
        for name, role in (("admin", "Admins"), ("busy", "Services"), ("quiet", "Services"))
    }
    with locked(access.workspace_id) as lock:
        _add_runs(lock, size)
        _add_decisions(lock, size.history, keys["busy"][0].user_id, keys["quiet"][0].user_id)
        _add_audit_entries(lock, size.history // 100)
    _add_events(access, size.history)
    rebuild_totals(access.workspace_id)
    session = Client()
    session.force_login(make_admin(access, "admin@example.com"))
    _settle()
    cookie = settings.SESSION_COOKIE_NAME
    return Credentials({name: key for name, (_, key) in keys.items()}, {cookie: session.cookies[cookie].value})


def add_neighbours(count: int) -> None:
    """Workspaces at rest, each with a limit to forecast and a webhook to watch."""
    with transaction.atomic():
        ids = [new_workspace(f"neighbour-{number}").workspace_id for number in range(count)]
    month = {"name": "Month", "kind": "tokens", "scope": "workspace", "period": "month", "maximum": 10**6}
    Limit.objects.bulk_create(Limit(workspace_id=id, counts_after=first_id(id), **month) for id in ids)
    Webhook.objects.bulk_create(Webhook(workspace_id=id, name="Nowhere", url=_NOWHERE) for id in ids)
    _settle()


def new_workspace(slug: str, timezone: str = "UTC") -> Access:
    workspace = create_workspace(command_access(0, "benchmark").actor, slug=slug, timezone=timezone)
    return command_access(workspace.pk, "benchmark")


def _settle() -> None:
    """As the jobs and PostgreSQL's autovacuum would have by now."""
    roll_up()
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")


def _ids(lock: Lock, count: int) -> str:
    first, lock.last_id = lock.last_id + 1, lock.last_id + count
    return f"({first} + n)"


def _moment(lock: Lock, count: int) -> str:
    seconds = f"{int(lock.now.timestamp()) - _DAYS * 86400} + n * {_DAYS * 86400 / count}"
    return f"to_timestamp({seconds})" if connection.vendor == "postgresql" else f"datetime({seconds}, 'unixepoch')"


def _add_runs(lock: Lock, size: Size) -> None:
    """The last workflow has only the oldest runs, and no other run failed."""
    count, last = size.history, size.projects * WORKFLOWS_IN_A_PROJECT - 1
    first = Workflow.objects.aggregate(workflow=Min("pk"), project=Min("project_id"))
    number = f"(CASE WHEN {_RARE} THEN {last} WHEN n % 3 > 0 THEN 0 ELSE n / 3 % {last} END)"
    place = {
        "workspace_id": lock.workspace_id,
        "workflow_id": f"{first['workflow']} + {number}",
        "project_id": f"{first['project']} + {number} / {WORKFLOWS_IN_A_PROJECT}",
    }
    run_id, at = _ids(lock, count), _moment(lock, count)
    spent = {"tokens": "200 + n % 977 * 31", "cost": "1000000 + n % 977 * 93000"}
    insert_rows(
        count,
        Run,
        "true",
        id=run_id,
        **place,
        **spent,
        external_id="'run-' || n",
        status=f"CASE WHEN {_RARE} THEN 'failed' ELSE 'completed' END",
        reason=f"CASE WHEN {_RARE} THEN 'lease_expired' END",
        **dict.fromkeys(("created_at", "started_at", "finished_at"), at),
        lease_seconds=30,
    )
    insert_rows(
        count,
        LedgerEntry,
        "true",
        **dict.fromkeys(("id", "position"), _ids(lock, count)),
        **place,
        **spent,
        run_id=run_id,
        kind="'report'",
        report_id="'report'",
        model_name="'model-' || (n % 3)",
        step="'step-' || (n % 2)",
        **dict.fromkeys(("recorded_at", "counted_at"), at),
    )


def _add_decisions(lock: Lock, count: int, busy_key: int, quiet_key: int) -> None:
    """Refunds are never blocked, one deletion in four is, and the few closures went unanswered."""
    policies = {policy.slug: policy for policy in Policy.objects.all()}

    def by_kind(closure: Any, blocked: Any, deletion: Any, refund: Any) -> str:
        kinds = f"WHEN {_RARE} THEN {closure!r} WHEN n % 20 = 0 THEN {blocked!r} WHEN n % 5 = 0 THEN {deletion!r}"
        return f"CASE {kinds} ELSE {refund!r} END"

    insert, decision_id = partial(insert_rows, count), _ids(lock, count)
    result = by_kind("require_approval", "block", "allow", "allow")
    insert(
        Decision,
        "true",
        id=decision_id,
        workspace_id=lock.workspace_id,
        external_id="'decision-' || n",
        action=by_kind("account.close", "file.delete", "file.delete", "refund.create"),
        attributes="""'{"customer": "' || n || '", "amount": 1500, "reason": "Arrived damaged"}'""",
        requester_id=by_kind(quiet_key, busy_key, busy_key, busy_key),
        created_at=_moment(lock, count),
        result=result,
        state=by_kind("expired", "blocked", "settled", "settled"),
        verdicts_json="'{}'",
        shares_json="'[]'",
    )
    insert(
        PolicyVerdict,
        "true",
        id=_ids(lock, count),
        workspace_id=lock.workspace_id,
        decision_id=decision_id,
        policy_id=by_kind(*(policies[slug].pk for slug in ("closures", "deletions", "deletions", "refunds"))),
        verdict=result,
    )
    insert_rows(
        count // 3,
        RollingTotal,
        "true",
        id=_ids(lock, count // 3),
        workspace_id=lock.workspace_id,
        counter_id=policies["refunds"].counter_ids["total"],
        group_key="'past-' || n",
        group_json="""'{"customer":"past-' || n || '"}'""",
        changed_at=_moment(lock, count // 3),
    )


def _add_audit_entries(lock: Lock, count: int) -> None:
    entry = AuditEntry.objects.filter(workspace_id=lock.workspace_id).latest("number")
    for _ in range(count):
        entry.pk = None
        chain.append(entry)


def _add_events(access: Access, count: int) -> None:
    """All delivered to webhook 1, and a tenth as many alerts to recipient 1."""
    with locked(access.workspace_id) as lock:
        event_id, at = _ids(lock, count), _moment(lock, count)
        mine = {"workspace_id": lock.workspace_id}
        data = """'{"id":"run-' || n || '","status":"running","directive":"go"}'"""
        insert_rows(count, Event, "true", id=event_id, **mine, type="'run.released'", at=at, data=data)
        webhook = create_webhook(access, url=_NOWHERE)
        recipient = create_recipient(access, channel="slack", address=_NOWHERE)
        sent = {"id": "n + 1", "status": f"CASE WHEN {_RARE} THEN 'failed' ELSE 'delivered' END", "log": "'[]'"}
        insert_rows(count, Delivery, "true", **mine, **sent, webhook_id=webhook.pk, event_id=event_id)
        told = {"reason": "'maximum'", "percent": 100, "used": 1, "maximum": "n", "window": "'2020-01-01'"}
        insert_rows(count // 10, Alert, "true", id=event_id, **mine, **told, at=at, limit_id=1)
        to = {"recipient_id": recipient.pk, "alert_id": event_id, "created_at": at}
        insert_rows(count // 10, Notification, "true", **mine, **sent, **to)
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), [Delivery, Notification]):
                cursor.execute(statement)
