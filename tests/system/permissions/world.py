"""One workspace with one of everything, a caller for each holder, and a way to see whether anything changed."""

from functools import cache

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.apps import apps
from django.contrib.admin.models import CHANGE, LogEntry
from django.db import connection
from django.test import Client

from apps.accounts.models import UnprovenAddress
from apps.accounts.services import grant_in
from apps.core import clock
from apps.events.models import Webhook
from apps.events.services import update_webhook
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.runs.models import LastSweep
from apps.usage.services import roll_up
from apps.workflows.models import Workflow
from apps.workspaces.models import ApiKey, Grant, Membership, User
from apps.workspaces.services.keys import create_key
from apps.workspaces.services.members import add_member
from tests.api import Api
from tests.console.world import fill
from tests.factories import RoleFactory, UserFactory, WorkspaceFactory, operator
from tests.people import member, signed_in
from tests.policies.calls import answer, refund, report
from tests.system.permissions.rules import RUN_READ, STRANGER, THE_OPERATOR, Place

# A request may touch these whatever its answer.
_NOT_STATE = {
    "sessions.Session",
    "ui.Submission",
    "workspaces.WorkspaceLock",
    "auth.Permission",
    "contenttypes.ContentType",
}


class World:
    def __init__(self, holders):
        self.workspace = WorkspaceFactory(slug="acme")
        self.names = fill(self.workspace, "ours")
        self.project = Project.objects.get(slug=self.names["project"])
        self.names |= self._more_things()
        roll_up()
        LastSweep.objects.create(at=clock.now())

        self.operator = User.objects.create_superuser("operator@example.com")
        LogEntry.objects.log_actions(self.operator.pk, [self.operator], CHANGE)
        self.browsers = {STRANGER: Client(), THE_OPERATOR: signed_in(self.operator)}
        self.keys = {STRANGER: Api("")}
        for holder in holders - self.browsers.keys():
            self._add(holder)
        self.state = state()

    def _more_things(self):
        access, api = operator(self.workspace), Api.of(self.workspace)
        api.workflow("another/work")
        api.workflow("ours-project/spare")
        api.start("ours-project/spare", id="with-payload", payload="in the payload")
        api.create("/projects", slug="spare")
        api.create("/models", slug="spare")
        overshot = api.limit("0", "cost", "ours-project", "month", mode="monitor")
        api.report({"id": "ours-run"}, 1, "mistake")
        api.delete(f"/limits/{overshot['id']}")
        api.post("/runs/ours-run/usage/mistake/void", reason="Typo")
        api.expect(200, "PUT", "/fallback-rate", {"rate": "90.00"})
        update_webhook(access, Webhook.objects.get(pk=self.names["webhook"]), event_types=["run.skipped"])

        agent = Api.of(self.workspace, "Services")
        report(agent, refund(agent, 1, "large " * 5000))
        api.post(f"/decisions/{refund(agent, 1)['id']}/resolution", outcome="failure", reason="Lost")
        refund(agent, 1, id="unclaimed", managed=True)
        answer(api, refund(agent, 60_000, id="claimed", managed=True))
        agent.post("/decisions/claimed/claim", claim_id="claim")

        role = RoleFactory(workspace=self.workspace, permissions=[RUN_READ])
        key, _ = create_key(access, name="reader", role=role)
        person = member(self.workspace, role.name, projects=[self.project])
        elsewhere = UserFactory()
        Authenticator.objects.create(user=elsewhere, type=Authenticator.Type.TOTP, data={})
        SocialAccount.objects.create(user=elsewhere, provider="sso", uid="1")
        UnprovenAddress.objects.get_or_create(user=person)
        (granted,) = api.results("/increases?status=granted")
        api.create(
            f"/limits/{self.names['limit_id']}/increase-requests", amount=1, until="2027-03-20", reason="For the launch"
        )
        return {
            "project_id": self.project.pk,
            "workflow_id": Workflow.objects.get(slug="ours-workflow").pk,
            "model_id": LlmModel.objects.get(slug="ours-model").pk,
            "key_id": key.pk,
            "user_id": person.pk,
            "member_id": Membership.objects.get(user=person).pk,
            "grant_id": Grant.objects.get(user=person).pk,
            "spare_role_id": RoleFactory(workspace=self.workspace, permissions=[RUN_READ]).pk,
            "granted_id": granted["id"],
            "budget_id": api.limit(10**9, subject="ours-project", period="month")["id"],
            "ceiling_id": api.limit(10**9, period="month")["id"],
            "idle_id": api.limit(10**9, subject="ours-project/ours-workflow", period="month", enabled=False)["id"],
        }

    def _add(self, holder):
        access, person = operator(self.workspace), UserFactory()
        slugs = {Place.THIS_PROJECT: [self.project.slug], Place.ANOTHER_PROJECT: ["another"]}.get(holder.place, [])
        projects = list(Project.objects.filter(slug__in=slugs))
        role = RoleFactory(workspace=self.workspace, permissions=sorted(holder.permissions))
        add_member(access, person.email)
        grant_in(access, person, role, projects)
        self.browsers[holder] = signed_in(person)
        self.keys[holder] = Api(create_key(access, name="holder", role=role, projects=projects)[1])

    def filled(self, value):
        """With the world's ids in place of each {name}. Alone in a string, an id keeps its type."""
        if isinstance(value, dict):
            return {self.filled(name): self.filled(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        if isinstance(value, str):
            return (
                self.names[value[1:-1]]
                if value[:1] == "{" and value[1:-1] in self.names
                else value.format_map(self.names)
            )
        return value


@cache
def _every_row():
    def select(model):
        fields = [field for field in model._meta.local_concrete_fields if field != ApiKey.last_used_at.field]
        texts = [f"""COALESCE(CAST("{field.column}" AS TEXT), '')""" for field in fields]
        return f"SELECT '{model._meta.label}', " + " || '|' || ".join(texts) + f' FROM "{model._meta.db_table}"'

    models = apps.get_models(include_auto_created=True)
    return " UNION ALL ".join(select(model) for model in models if model._meta.label not in _NOT_STATE)


def state():
    with connection.cursor() as cursor:
        cursor.execute(_every_row())
        return set(cursor.fetchall())
