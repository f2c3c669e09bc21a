import re

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.accounts.models import Invitation
from apps.audit.models import AuditEntry
from apps.limits.models import Limit
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.runs.models import LedgerEntry, Run, VoidedReport
from apps.workflows.models import Workflow
from apps.workspaces.access import person_access
from apps.workspaces.editing import editing
from apps.workspaces.models import ApiKey, Grant, Membership, Plan, Role, User, Workspace
from apps.workspaces.permissions import Permission
from apps.workspaces.services.grants import grant_role
from tests.api import Api
from tests.factories import ProjectFactory, UserFactory, operator
from tests.people import member, signed_in
from tests.ui.admin_site.sample import errors, furnish_project, registered, said, url


@pytest.fixture
def client(ours):
    return signed_in(ours.admin)


def entries(**filters):
    rows = AuditEntry.objects.filter(via="admin", **filters).order_by("pk")
    return list(rows.values_list("actor", "action", "entity_type"))


def held_by(person, workspace):
    access = person_access(person, workspace.pk, "admin")
    return access.on_workspace, access.on_projects


def test_a_limit_is_added_enforced_and_audited(ours, client):
    form = {"workspace": ours.workspace.pk, "kind": "tokens", "scope": "project", "period": "week", "mode": "enforce"}
    assert errors(client.post(url(Limit, "add"), form | {"maximum": "0"})) == {"project": ["Choose the project."]}
    form["project"] = ours.project.pk
    assert "maximum" in errors(client.post(url(Limit, "add"), form | {"maximum": "1.500"}))

    assert "save again to stop 1 run<" in client.post(url(Limit, "add"), form | {"maximum": "0"}).text
    assert client.post(url(Limit, "add"), form | {"maximum": "0", "confirmed": ":1"}).status_code == 302
    assert ours.api.start("ours/ours-flow")["status"] == "skipped"
    assert entries() == [(ours.admin.email, "created", "usage_limit")]

    again = client.post(url(Limit, "add"), form | {"maximum": "1.5m"})
    assert "already limits this" in errors(again)["period"][0]
    assert 'value="1.5m"' in again.text


def test_an_edit_keeps_the_count_and_notices_another(ours, client):
    limit = Limit.objects.get(scope="workspace")
    opened = client.get(url(Limit, "change", limit.pk)).context["adminform"].form
    form = {field.name: field.value() for field in opened if field.value() is not None}
    form["shown_values"] = opened.shown_values
    ours.api.report({"id": "ours-run"}, 1000)

    assert client.post(url(Limit, "change", limit.pk), form | {"maximum": "2k", "period": "week"}).status_code == 302
    standing = ours.api.standing({"id": limit.pk})
    assert (standing["used"], standing["maximum"], standing["period"]) == (1005, 2000, "day")
    assert "1,005" in client.get(url(Limit)).text

    stale = client.post(url(Limit, "change", limit.pk), form | {"maximum": "3k"})
    assert "Someone else changed this to “2,000”" in errors(stale)["maximum"][0]
    history = client.get(url(Limit, "history", limit.pk)).text
    assert re.search(r"admin@ours.*Maximum:</strong> 1,000,000,000 &rarr; 2,000.*API key ours key", history, re.S)


def test_a_bulk_action_and_a_cascade_leave_an_entry_for_each_limit(ours, client):
    ids = list(Limit.objects.values_list("pk", flat=True))
    client.post(url(Limit), {"action": "turn_off", "_selected_action": ids})
    assert entries() == [(ours.admin.email, "changed", "usage_limit")] * 3

    assert "waiting runs are cancelled" in client.get(url(Project, "delete", ours.project.pk)).text
    client.post(url(Project), {"action": "delete_selected", "post": "yes", "_selected_action": [ours.project.pk]})
    assert entries(action="removed", entity_type="usage_limit") == [(ours.admin.email, "removed", "usage_limit")] * 2
    assert Run.objects.filter(project=ours.project).count() == 2
    assert client.post(url(Project, "change", ours.project.pk), {"name": "Back", "slug": "ours"}).status_code == 403


def test_a_bulk_action_is_all_or_nothing(ours):
    lead = member(ours.workspace, permissions=["usageLimit.read", "usageLimit.edit"], projects=[ours.project])
    ours.api.limit(50, subject="ours")  # after the workflow's, which the lead may edit
    ids = list(Limit.objects.filter(kind="tokens").exclude(scope="workspace").values_list("pk", flat=True))

    response = signed_in(lead).post(url(Limit), {"action": "turn_off", "_selected_action": ids})
    assert said(response) == "Nothing was changed. This takes the usageLimit.edit permission on the workspace."
    assert not Limit.objects.filter(enabled=False).exists()


def test_a_new_project_with_an_old_slug_inherits_no_grant(ours, client):
    lead = User.objects.get(email="lead@ours.example.com")
    client.post(url(Project, "delete", ours.project.pk), {"post": "yes"})
    client.post(url(Project, "add"), {"workspace": ours.workspace.pk, "slug": "ours", "name": "Again"})
    assert Project.objects.get(deleted_at=None).name == "Again"
    assert held_by(lead, ours.workspace) == (frozenset(), {})


def test_nobody_gains_a_permission_that_they_were_not_given(ours):
    manager = member(ours.workspace, permissions=["workspace.manage"])
    client, before = signed_in(manager), held_by(manager, ours.workspace)
    own_role, here = Grant.objects.get(user=manager).role, {"workspace": ours.workspace.pk}
    admins = {**here, "role": ours.admins.pk}
    attempts = [
        (url(Grant, "add"), admins | {"user": manager.pk}),
        (url(Grant, "add"), admins | {"user": manager.pk, "project": ours.project.pk}),
        (url(Role, "change", own_role.pk), {"name": "More", "permissions": Permission.values}),
        (url(Role, "add"), here | {"name": "More", "permissions": ["audit.read"]}),
        (url(ApiKey, "add"), admins | {"name": "Mine"}),
        (url(Invitation, "add"), admins | {"email": "alias@example.com"}),
        (url(Workspace, "permissions_manage_user", ours.workspace.pk, manager.pk), {"roles": [ours.admins.pk]}),
        (url(Project, "permissions_manage_user", ours.project.pk, manager.pk), {"roles": [ours.admins.pk]}),
    ]
    for address, form in attempts:
        assert "that you do not hold" in client.post(address, form).text, address
    flow = Workflow.objects.get()
    supervising = client.post(url(Workflow, "change", flow.pk), {"name": "A", "slug": flow.slug, "supervisor": "on"})
    assert "usageLimit.edit" in errors(supervising)["__all__"][0]
    assert client.post(url(User, "change", manager.pk), {"is_active": "on", "is_superuser": "on"}).status_code == 403
    assert client.post(url(Workspace, "add"), {"slug": "mine", "name": "Mine", "timezone": "UTC"}).status_code == 403
    assert client.get(url(Project, "history", ours.project.pk)).status_code == 403
    assert entries() == []
    assert held_by(manager, ours.workspace) == before


def test_object_permissions_follow_the_roles_that_are_ticked(ours, client):
    person = member(ours.workspace, permissions=[])
    address = url(Project, "permissions_manage_user", ours.project.pk, person.pk)
    client.post(address, {"roles": [ours.role.pk]})
    assert User.objects.get(pk=person.pk).has_perm("projects.run_read", ours.project)
    assert (person, ["ours role"], ["run.read"]) in client.get(url(Project, "permissions", ours.project.pk)).context[
        "holders"
    ]
    client.post(address, {})
    assert not User.objects.get(pk=person.pk).has_perm("projects.run_read", ours.project)
    assert [action for _, action, _ in entries()] == ["created", "removed"]


def test_a_choice_from_another_workspace_is_refused(ours, theirs, client):
    form = {"workspace": ours.workspace.pk, "project": theirs.project.pk, "slug": "new", "name": "New"}
    assert "valid choice" in errors(client.post(url(Workflow, "add"), form))["project"][0]
    assert "workspace" in errors(client.post(url(Workflow, "add"), form | {"workspace": theirs.workspace.pk}))
    mixed = signed_in(UserFactory(is_superuser=True)).post(url(Workflow, "add"), form)
    assert errors(mixed) == {"project": ["This is not in the workspace ours workspace."]}


def test_the_last_admin_stays(ours, client):
    for row in (Grant.objects.get(user=ours.admin), Membership.objects.get(user=ours.admin)):
        assert "at least one admin" in said(client.post(url(type(row), "delete", row.pk), {"post": "yes"}))

    superuser = UserFactory(is_superuser=True)
    deactivate = lambda person: signed_in(superuser).post(url(User, "change", person.pk), {"name": ""})  # noqa: E731
    assert "the last admin of ours workspace" in errors(deactivate(ours.admin))["is_active"][0]
    assert "another operator" in errors(deactivate(superuser))["is_active"][0]

    member(ours.workspace)
    assert deactivate(ours.admin).status_code == 302
    assert client.get("/admin/").url.startswith("/admin/login/")
    assert LogEntry.objects.get().object_repr == ours.admin.email


def test_only_the_operator_changes_a_plan_or_adds_a_workspace(ours, client):
    address, form = url(Plan, "change", ours.workspace.plan.pk), {"name": "Small", "parallel_limit": 3}
    assert client.get(address).status_code == 200
    assert client.post(address, form).status_code == 403

    superuser = signed_in(UserFactory(is_superuser=True))
    superuser.post(address, form)
    assert ours.api.get("/workspace")["parallel_limit"] == 3
    form = {"slug": "ours", "name": "New", "timezone": "Asia/Tokyo"}
    assert "already a workspace" in errors(superuser.post(url(Workspace, "add"), form))["slug"][0]
    superuser.post(url(Workspace, "add"), form | {"slug": "new"})
    assert Role.objects.filter(workspace__slug="new").count() == 4


def test_a_key_is_shown_once_and_works_until_it_is_deleted(ours, client):
    form = {"workspace": ours.workspace.pk, "name": "CI", "role": ours.role.pk, "project": ours.project.pk, "days": 9}
    response = client.post(url(ApiKey, "add"), form)
    secret, key = response.context["secret"], ApiKey.objects.get(name="CI")
    assert secret in response.text
    assert secret not in client.get(url(ApiKey, "change", key.pk)).text
    assert len(Api(secret).results("/runs")) == 2
    client.post(url(ApiKey, "delete", key.pk), {"post": "yes"})
    Api(secret).refused(401, "GET", "/runs")


def test_models_roles_invitations_and_voids_go_through_their_services(ours, client):
    here = {"workspace": ours.workspace.pk}
    client.post(url(LlmModel, "add"), here | {"slug": "opus", "name": "Opus", "matches": " opus-*\r\n\r\nbig-*"})
    assert ours.api.get("/models/opus")["matches"] == ["opus-*", "big-*"]
    built_in = LlmModel.objects.get(slug="gpt")
    assert signed_in(UserFactory(is_superuser=True)).post(url(LlmModel, "change", built_in.pk)).status_code == 403

    client.post(url(Role, "change", ours.role.pk), {"name": "ours role", "permissions": ["audit.read"]})
    assert held_by(User.objects.get(email="lead@ours.example.com"), ours.workspace)[1] == {
        ours.project.pk: {"audit.read"}
    }

    link = client.post(url(Invitation, "add"), here | {"email": "new@example.com", "role": ours.role.pk}).context[
        "secret"
    ]
    assert "new@example.com" in client.get(link).text

    ours.api.report({"id": "ours-run"}, 900, id="wrong")
    client.post(
        url(VoidedReport, "add"), here | {"run_external_id": "ours-run", "report_id": "wrong", "reason": "Typo"}
    )
    assert ours.api.run({"id": "ours-run"})["tokens"] == 5
    assert [entity for _, _, entity in entries()] == ["llm_model", "role", "invitation", "voided_report"]


@pytest.mark.parametrize("model", [Run, LedgerEntry, AuditEntry])
def test_runs_the_ledger_and_history_are_read_only(ours, model):
    client, pk = signed_in(UserFactory(is_superuser=True)), model.objects.first().pk
    for address in (url(model, "add"), url(model, "change", pk), url(model, "delete", pk)):
        assert client.post(address, {"post": "yes"}).status_code == 403
    record = ours.project.history.get()
    reverting = client.post(f"{url(Project, 'history', ours.project.pk)}{record.pk}/", {"name": "Old"}, follow=True)
    assert reverting.status_code == 404


def test_runs_are_found_by_filter_and_by_id(ours, client):
    def found(query):
        return [run.external_id for run in client.get(f"{url(Run)}?{query}").context["cl"].result_list]

    other = furnish_project(ours.api, ours.workspace, "other", "other")
    assert found("") == found("o=1") == ["other-waiting", "other-run", "ours-waiting", "ours-run"]
    assert found("status__exact=on_hold") == found("reason__exact=parallel_limit") == ["other-waiting", "ours-waiting"]
    assert found(f"project__id__exact={other.pk}&status__exact=running") == found("q=+other-run") == ["other-run"]


@pytest.mark.sqlite
def test_a_long_list_takes_as_many_queries_as_a_short_one(ours):
    lead = member(ours.workspace, permissions=Permission.values, projects=[ours.project])
    clients = [signed_in(lead), signed_in(ours.admin)]

    def queries():
        counts = {}
        for number, client in enumerate(clients):
            client.get(url(Limit))  # compiles the configuration
            for address in [*map(url, registered()), url(Project, "permissions", ours.project.pk)]:
                with CaptureQueriesContext(connection) as captured:
                    client.get(address)
                counts[number, address] = len(captured)
        return counts

    queries()  # fills the caches that last as long as the process
    few, role = queries(), Grant.objects.get(user=lead).role
    projects = [furnish_project(ours.api, ours.workspace, f"more-{n}", "more") for n in range(4)]
    with editing(operator(ours.workspace)) as access:
        for project in projects:
            grant_role(access, lead, role, project)
            member(ours.workspace, role.name, projects=[ours.project])
        for _ in range(500):
            ProjectFactory(workspace=ours.workspace)
    assert queries() == few
