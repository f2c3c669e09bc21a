"""An installation with some of everything that a page can show. Import it only after django.setup()."""

from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
from django.db import connection

from apps.accounts.services import invite, make_admin
from apps.alerts import services as alerts
from apps.alerts.models import Alert, Notification
from apps.audit.models import AuditEntry, ChainHead
from apps.core import clock
from apps.counters.models import RollingTotal, Settlement
from apps.engine.commands import Command, Operation
from apps.engine.dispatch import submit
from apps.events import services as events
from apps.limits.increases.services import request_increase
from apps.limits.matrix import Scope
from apps.limits.rules import Subject
from apps.limits.services import create_limit
from apps.llm_models.models import LlmModel
from apps.llm_models.services import create_model
from apps.policies import operations as deciding
from apps.policies import services as policies
from apps.policies.definitions import Counter, Definition, Rule
from apps.policies.models import Decision, PolicyVerdict
from apps.prices.services import create_price
from apps.projects.models import Project
from apps.projects.services import create_project
from apps.runs import operations as running
from apps.runs.models import Run
from apps.runs.services import rebuild_totals
from apps.usage.services import roll_up
from apps.workflows.services import create_workflow
from apps.workspaces.access import Access, command_access, person_access
from apps.workspaces.actors import Via
from apps.workspaces.editing import editing
from apps.workspaces.models import User
from apps.workspaces.services.grants import grant_role
from apps.workspaces.services.keys import create_key
from apps.workspaces.services.members import add_member
from apps.workspaces.services.roles import create_role
from apps.workspaces.services.workspaces import create_workspace
from benchmarks.pages.history import DAYS, MODELS, add_runs, repeat
from benchmarks.pages.size import Size

# The value of each argument that a page's URL may have, by its name or by the page's name and its own.
Arguments = dict[str | tuple[str, str], Any]

_REFUNDS = Definition(
    actions=["refund.*"],
    counters=[Counter(name="refunded", measure="sum", field="amount", group_by=["customer"], window_seconds=86_400)],
    rules=[Rule(name="large", when="counters.refunded.delta > 500", effect="require_approval")],
)


class Seeded(NamedTuple):
    people: dict[str, User]
    arguments: Arguments


def seed(size: Size) -> Seeded:
    operator = command_access(0, "benchmark").actor
    with clock.set_to(clock.now() - timedelta(days=DAYS + 1)):
        workspace = create_workspace(operator, slug="big", timezone="Europe/London", parallel_limit=1000)
        access = command_access(workspace.pk, "benchmark")
        with editing(access):
            arguments = _limits(access, size) | _people(access, size)
            admin = make_admin(access, "admin@example.com")
    for number in range(1, size.workspaces):
        create_workspace(operator, slug=f"other-{number}")
    add_runs(workspace.pk, size, LlmModel.objects.get(slug="model-0").pk)
    access = person_access(admin, workspace.pk, Via.PAGE)
    arguments |= _queue(access, size) | _decisions(access, size) | _messages(access, size)
    _lengthen_audit_trail(access, size)
    _analyze()
    roll_up()
    _analyze()
    people = {"admin": admin, "lead": User.objects.get(email="member-0@example.com")}
    people["operator"] = User.objects.create_superuser("operator@example.com")
    return Seeded(people, arguments | {"workspace": workspace.slug, "kind": "tokens", "extension": "csv"})


def _analyze() -> None:
    if connection.vendor == "postgresql":  # as its autovacuum would have by now
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")


def _send(access: Access, operation: Operation, target: str | None = None, **body: Any) -> None:
    submit(access, Command(operation, msgspec.json.decode(msgspec.json.encode(body), type=operation.body), target))


def _limits(access: Access, size: Size) -> Arguments:
    """Projects, workflows and models get consecutive ids, which `add_runs` relies on."""
    whole = Subject(Scope.WORKSPACE, access.workspace_id, None, "Big")
    limit = create_limit(access, whole, kind="tokens", period="month", maximum=10**12)
    models = [create_model(access, slug=f"model-{number}") for number in range(MODELS)]
    for number in range(size.projects):
        project = create_project(access, slug=f"team-{number}")
        workflow = create_workflow(access, project, slug="review")
        team = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
        job = Subject(Scope.WORKFLOW, workflow.pk, workflow.path, workflow.name, project.pk)
        create_limit(access, team, kind="parallel", period="", maximum=2)
        create_limit(access, team, kind="tokens", period="month", maximum=10**10, warning_percent=80)
        create_limit(access, team, kind="cost", period="day", maximum=10**13)
        create_limit(access, job, kind="executions", period="week", maximum=10**6)
        # One workflow allows less in a run than the runs of all the others use.
        create_limit(access, job, kind="tokens", period="run", maximum=10**6 if number < size.projects - 1 else 100)
    price = create_price(access, models[0], input=10**9, output=5 * 10**9)
    return {"limit_id": limit.pk, "price_id": price.pk, "project": "team-0", "workflow": "review", "model": "model-0"}


def _people(access: Access, size: Size) -> Arguments:
    """Each member reads one project."""
    role = create_role(access, name="Leads", permissions=["usageLimit.read", "run.read", "audit.read"])
    projects = list(Project.objects.order_by("pk"))
    for number in range(size.members):
        member = add_member(access, f"member-{number}@example.com")
        grant = grant_role(access, member.user, role, projects[number % len(projects)])
    key, _ = create_key(access, name="runner", role=role)
    return {"role_id": role.pk, "member_id": member.pk, "grant_id": grant.pk, "key_id": key.pk}


def _queue(access: Access, size: Size) -> Arguments:
    """Every slot is taken, and the first project has a very long line."""
    rebuild_totals(access.workspace_id)
    for number in range(3 * size.projects):
        _send(access, running.START, id=f"live-{number}", workflow=f"team-{number // 3}/review", payload={"n": number})
    _send(access, running.CALL, "live-0", model="model-0", estimated_tokens=100)
    _send(access, running.USAGE, "live-0", id="r1", model="unheard-of", tokens=100)
    repeat(Run.objects.get(external_id="live-2"), size.waiting, external_id="'waiting-' || n", payload_bytes=0)
    rebuild_totals(access.workspace_id)
    return {"run_id": "live-0", "report_id": "r1", ("run", "run_id"): f"waiting-{size.waiting - 1}"}


def _decisions(access: Access, size: Size) -> Arguments:
    """Nearly all are settled. One in fifty awaits approval, and as many are unresolved."""
    policies.save_draft(access, "refunds", _REFUNDS)
    policies.publish(access, "refunds")
    asker = command_access(access.workspace_id, "benchmark")
    for name, amount, count in (("asked", 900, size.records // 50), ("held", 1, size.records // 50), ("done", 1, 0)):
        _send(asker, deciding.DECIDE, id=name, action="refund.create", attributes={"customer": name, "amount": amount})
        if name == "done":
            _send(asker, deciding.OUTCOME, name, outcome="success")
        decision, count = Decision.objects.get(external_id=name), count or size.records
        first = repeat(decision, count, external_id=f"'{name}-' || n")
        repeat(PolicyVerdict.objects.get(decision=decision), count, decision_id=f"{first} + n")
    repeat(Settlement.objects.get(), size.records, source_id=f"{first} + n")
    group = """'{"customer":"c' || n || '"}'"""
    repeat(RollingTotal.objects.latest("pk"), size.records, group_key="'g' || n", group_json=group)
    return {"slug": "refunds", "name": "refunded", "number": 1, "id": "asked", ("decision_resolve", "id"): "held"}


def _messages(access: Access, size: Size) -> Arguments:
    """No worker runs, so nothing is sent."""
    webhook = events.create_webhook(access, url="https://hooks.invalid/")
    delivery = events.send_test(access, webhook)
    sent = {"numbered_by_lock": False, "status": "'delivered'", "attempts": 1, "due_at": "NULL"}
    repeat(delivery, size.records, event_id=f"{repeat(delivery.event, size.records)} + n", **sent)  # type: ignore[arg-type]

    recipient = alerts.create_recipient(access, channel="email", address="finance@example.com")
    limit = create_limit(access, Subject(Scope.WORKSPACE, access.workspace_id, None, "Big"), **_NEARLY_FULL)
    _send(access, running.USAGE, "live-0", model="model-0", tokens=900)
    first = repeat(Alert.objects.get(), size.records, maximum="10000 + n")
    notification = Notification.objects.get()
    repeat(notification, size.records, alert_id=f"{first} + n", **sent)  # type: ignore[arg-type]

    tomorrow = clock.now() + timedelta(days=1)
    role = create_role(access, name="Guests", permissions=[])
    return {
        "webhook": webhook.pk,
        "delivery": delivery.pk,
        "recipient": recipient.pk,
        "notification": notification.pk,
        "threshold": alerts.create_threshold(access, percent=50).pk,
        "increase_id": request_increase(access, limit.pk, amount=1, until=tomorrow, reason="A launch").pk,
        "invitation_id": invite(access, "new@example.com", role)[0].pk,
    }


_NEARLY_FULL: dict[str, Any] = {"kind": "tokens", "period": "day", "maximum": 1000, "warning_percent": 80}


def _lengthen_audit_trail(access: Access, size: Size) -> None:
    entries = AuditEntry.objects.filter(workspace_id=access.workspace_id)
    last = entries.latest("pk")
    repeat(last, size.records, numbered_by_lock=False, number=f"{last.number + 1} + n")
    ChainHead.objects.filter(workspace_id=access.workspace_id).update(number=last.number + size.records)
