from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission as PermissionRow
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.core import clock as time
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound
from apps.projects.models import Project
from apps.workspaces.access import person_access
from apps.workspaces.actors import Via
from apps.workspaces.editing import editing
from apps.workspaces.models import ApiKey, Grant, Membership, ProjectPermission
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.grants import grant_role, revoke_grant
from apps.workspaces.services.keys import create_key, revoke_key
from apps.workspaces.services.members import add_member, remove_member
from apps.workspaces.services.roles import create_role, delete_role, update_role
from apps.workspaces.services.workspaces import update_plan
from tests.api import Api
from tests.factories import LimitFactory, ProjectFactory, RoleFactory, UserFactory, operator

MANAGE, READ, EDIT = "workspace.manage", "usageLimit.read", "usageLimit.edit"


@pytest.fixture
def core(api):
    return Project.objects.get(slug="core")


def member(workspace, role, project=None):
    user = add_member(operator(workspace), UserFactory().email).user
    if isinstance(role, list):
        role = RoleFactory(workspace=workspace, permissions=role)
    grant_role(operator(workspace), user, role, project)
    return person_access(user, workspace.pk, Via.PAGE)


def user_of(access):
    return Membership.objects.get(user_id=access.actor.user_id).user


def test_a_key_on_one_project_reaches_no_other(api, workspace, core):
    api.workflow("docs/write")
    api.start("docs/write", id="theirs")
    service = Api.of(workspace, "Services", projects=[core])
    service.start(id="mine")
    service.refused(403, "POST", "/runs", {"workflow": "docs/write"})
    service.refused(403, "POST", "/runs", {"workflow": "core/review", "id": "theirs"})
    service.refused(403, "GET", "/runs/theirs")
    assert [run["id"] for run in service.results("/runs")] == ["mine"]
    assert service.results("/runs?project=docs") == service.results("/runs?workflow=docs/write") == []
    assert [project["slug"] for project in service.results("/projects")] == ["core"]


def test_a_lead_reads_their_projects_limits_and_those_above(api, workspace, core):
    api.workflow("docs/write")
    api.create("/models", slug="opus")
    seen = [
        api.limit(5),
        api.limit(5, scope="model", subject="opus"),
        api.limit(5, subject="core"),
        api.limit(5, subject="core/review"),
    ]
    hidden = api.limit(5, subject="docs")
    lead = Api.of(workspace, permissions=[READ], projects=[core])
    assert lead.results("/limits") == seen
    lead.refused(403, "GET", f"/limits/{hidden['id']}")


def test_a_lead_edits_their_workflows_limits_but_not_their_own_budget(api, workspace, core):
    budget = api.limit(5, subject="core")
    api.report(api.start(id="r"), 5, "u")
    lead = Api.of(workspace, "Admins", projects=[core])
    lead.edit(lead.limit(5, subject="core/review"), maximum=6)
    for method, path, body in [
        ("PATCH", f"/limits/{budget['id']}", {"maximum": 6}),
        ("DELETE", f"/limits/{budget['id']}", None),
        ("POST", "/runs/r/usage/u/void", {"reason": "More"}),
        ("POST", "/projects/core/workflows", {"slug": "free", "supervisor": True}),
        ("POST", "/projects", {"slug": "free"}),
        ("DELETE", "/projects/core", None),
        ("PATCH", "/workspace", {"timezone": "Asia/Tokyo"}),
    ]:
        lead.refused(403, method, path, body)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("DELETE", "/projects/core", None),
        ("PATCH", "/projects/core", {"slug": "elsewhere"}),
        ("DELETE", "/projects/core/workflows/review", None),
        ("PATCH", "/projects/core/workflows/review", {"slug": "elsewhere"}),
        ("PATCH", "/projects/core/workflows/review", {"supervisor": True}),
        ("DELETE", "/models/opus", None),
        ("PATCH", "/models/opus", {"matches": ["x"]}),
        ("POST", "/models", {"slug": "thief", "matches": ["claude-opus-4*"]}),
        ("PATCH", "/workspace", {"timezone": "Asia/Tokyo"}),
        ("PATCH", "/workspace", {"week_start": "monday"}),
        ("PATCH", "/workspace", {"on_check_failure": "refuse"}),
    ],
)
def test_a_way_round_a_limit_takes_the_permission_to_edit_limits(api, workspace, method, path, body):
    api.create("/models", slug="opus")
    limits = [api.limit(5, subject="core/review"), api.limit(5, scope="model", subject="opus")]
    assert EDIT in Api.of(workspace, permissions=[MANAGE]).refused(403, method, path, body)["detail"]
    assert api.results("/limits") == limits
    assert Api.of(workspace, permissions=[MANAGE, EDIT]).request(method, path, body).status_code < 300


@pytest.mark.sqlite
def test_a_list_of_500_costs_the_queries_of_5(workspace):
    def queries_to_list(count):
        with editing(operator(workspace)):
            projects = ProjectFactory.create_batch(count, workspace=workspace)
            for project in projects[:20]:
                LimitFactory(workspace=workspace, scope="project", subject=project.slug)
        reader = Api.of(workspace, permissions=[READ], projects=projects)
        with CaptureQueriesContext(connection) as queries:
            assert len(reader.results("/projects?page_size=1000")) == count
            assert len(reader.results("/limits?page_size=1000")) == min(count, 20)
        return len(queries)

    assert queries_to_list(5) == queries_to_list(500)


def test_a_new_project_with_an_old_slug_inherits_no_grant(api, workspace, core):
    service = Api.of(workspace, "Services", projects=[core])
    service.start()
    api.delete("/projects/core")
    api.workflow("core/review")
    service.refused(403, "POST", "/runs", {"workflow": "core/review"})
    assert not Grant.objects.exclude(project=None).exists()
    assert not ProjectPermission.objects.filter(content_object__deleted_at=None).exists()


def test_a_running_run_of_a_deleted_project_may_still_be_finished_by_its_own_key(api, workspace, core):
    service = Api.of(workspace, "Services", projects=[core])
    run = service.start()
    api.delete("/projects/core")
    assert service.report(run, 5)["tokens"] == 5
    assert service.finish(run)["status"] == "completed"


def test_grants_are_guardians_object_permissions_and_model_wide_ones_give_nothing(workspace, core):
    user = user_of(member(workspace, [READ], core))
    assert user.has_perm("projects.usageLimit_read", core)
    assert not user.has_perm("workspaces.usageLimit_read", workspace)
    user.user_permissions.set(PermissionRow.objects.all())
    assert not person_access(user, workspace.pk, Via.PAGE).on_workspace


def test_an_outsider_does_not_learn_of_the_workspace(workspace):
    with pytest.raises(NotFound):
        person_access(UserFactory(), workspace.pk, Via.PAGE)


def test_nobody_hands_out_what_they_do_not_hold(workspace, core):
    manager, lead = member(workspace, [MANAGE, READ]), member(workspace, [MANAGE, READ], core)
    admins = role_by_name(manager, "Admins")
    own_role = Grant.objects.get(user_id=manager.actor.user_id).role
    for attempt in (
        lambda: grant_role(manager, user_of(manager), admins),
        lambda: grant_role(manager, user_of(manager), admins, core),
        lambda: create_key(manager, name="key", role=admins),
        lambda: create_role(manager, name="More", permissions=[EDIT]),
        lambda: update_role(manager, own_role, name="Mine", permissions=[MANAGE, READ, EDIT]),
        lambda: grant_role(lead, user_of(lead), own_role),
        lambda: create_key(lead, name="key", role=own_role),
        lambda: update_plan(member(workspace, admins), parallel_limit=None),
    ):
        with pytest.raises(Forbidden):
            attempt()
    assert not ApiKey.objects.filter(name="key").exists()
    assert create_key(lead, name="key", role=own_role, projects=[core])


def test_access_that_was_taken_away_fails_under_the_lock(workspace):
    manager = member(workspace, [MANAGE])
    revoke_grant(operator(workspace), Grant.objects.get(user_id=manager.actor.user_id))
    with pytest.raises(Forbidden):
        create_role(manager, name="Late", permissions=[])


def test_the_last_admin_stays(workspace, api):
    admins = role_by_name(operator(workspace), "Admins")
    first, second = member(workspace, admins), member(workspace, admins)
    remove_member(second, Membership.objects.get(user_id=second.actor.user_id))
    with pytest.raises(Conflict):
        remove_member(first, Membership.objects.get())
    with pytest.raises(Conflict):
        delete_role(first, admins)
    with pytest.raises(Invalid):
        update_role(first, admins, name="Admins", permissions=[READ])


def test_a_role_edit_applies_to_the_next_request(api, workspace):
    service = Api.of(workspace, "Services")
    service.start()
    update_role(operator(workspace), role_by_name(operator(workspace), "Services"), name="Services", permissions=[READ])
    service.refused(403, "POST", "/runs", {"workflow": "core/review"})
    assert service.results("/limits") == []


@pytest.mark.parametrize("ending", ["revoked", "expired"])
@pytest.mark.parametrize(
    ("method", "body"), [("POST", {"workflow": "core/review"}), ("POST", {"typo": 1}), ("GET", None)]
)
def test_a_key_that_has_ended_is_refused_at_once(api, workspace, clock, ending, method, body):
    access = operator(workspace)
    key, secret = create_key(
        access, name="k", role=role_by_name(access, "Admins"), expires_at=time.now() + timedelta(seconds=5)
    )
    Api(secret).start()
    assert ApiKey.objects.get(pk=key.pk).last_used_at == time.now()
    revoke_key(access, key) if ending == "revoked" else clock.shift(5)
    Api(secret).refused(401, method, "/runs", body)


@pytest.mark.parametrize("key", ["", "rc_unknown", "é"])
def test_a_missing_or_unknown_key_is_refused(db, key):
    response = Api(key).request("GET", "/workspace")
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
