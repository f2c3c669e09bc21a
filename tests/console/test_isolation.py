"""Walks every page and every form, so that a page added later is covered too."""

from contextlib import contextmanager

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.projects.models import Project
from apps.ui.views import WorkspacePage
from apps.workspaces.models import Grant, Role, User, Workspace
from apps.workspaces.permissions import Permission
from tests.console.forms import forms_in, submit
from tests.console.world import CONSTANTS, MARKUP, address, addresses, all_routes, fill, pages, text_of
from tests.factories import WorkspaceFactory
from tests.people import member, signed_in

READING = [permission for permission in Permission if permission.endswith(".read")]
# A secret shown once, a redirect after saving, a mistake in a field, and an action that is not open to this person.
ANSWERS_TO_A_FORM = (200, 302, 400, 403)


@pytest.fixture
def ours(workspace):
    return fill(workspace, "ours")


@pytest.fixture
def other(workspace):
    return WorkspaceFactory(slug="other")


@pytest.fixture
def theirs(other):
    return fill(other, "zebra")


def rows_of(workspace):
    models = [model for model in apps.get_models() if any(field.name == "workspace" for field in model._meta.fields)]
    rows = {model: list(model.objects.filter(workspace=workspace).order_by("pk").values()) for model in models}
    return rows | {Workspace: list(Workspace.objects.filter(pk=workspace.pk).values())}


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def filled_forms(client, world):
    """Every form of every page, with something typed into its empty fields."""
    typed = {"email": "typed@example.com", "maximum": "7", "warning_percent": "", "days": ""}
    for url in addresses(world):
        for action, values in forms_in(client.get(url)):
            empty = [name for name, value in values.items() if value == [""]]
            yield action or url, values | {name: [typed.get(name.rpartition("-")[2], "typed")] for name in empty}


def test_every_page_in_a_workspace_is_built_on_the_view_that_checks_access():
    views = [view.view_class for route, _, _, view in all_routes() if route.startswith("w/")]
    assert len(views) > 40
    assert [view for view in views if not issubclass(view, WorkspacePage)] == []


@pytest.mark.sqlite
def test_outsiders_and_strangers_get_nothing(admin, other, theirs):
    before, missing = rows_of(other), text_of(admin.get("/w/nowhere/"))
    for url in addresses(theirs):
        for method in ("GET", "POST"):
            response = admin.generic(method, url)
            assert (response.status_code, text_of(response)) == (404, missing), url
            assert Client().generic(method, url).url.startswith("/accounts/login/"), url
    assert rows_of(other) == before


def test_another_workspaces_ids_name_nothing_even_for_an_admin_of_both(workspace, ours, other, theirs):
    client, before = signed_in(User.objects.create_superuser("operator@example.com")), rows_of(other)
    for name, arguments in pages():
        for argument in set(arguments) - {"workspace", *CONSTANTS}:
            url = address(name, arguments, ours | {(name, argument): theirs[argument]})
            assert client.get(url).status_code == 404, url
            assert client.post(url, {"reason": "typed"}).status_code == 404, url
    assert rows_of(other) == before


@pytest.mark.sqlite
def test_no_page_shows_another_workspace_and_markup_stays_text(admin, ours, theirs):
    pointing_at_theirs = {"entity_id": theirs["limit_id"], "entity_type": "usage_limit", "before": 2**62}
    for url in addresses(ours):
        assert admin.get(url).status_code in (200, 302, 405), url
        for query in ({}, pointing_at_theirs, {"include_parents": "on"}):
            response = admin.get(url, query)
            text = text_of(response)
            assert "zebra" not in text, url
            assert MARKUP not in text or not response["Content-Type"].startswith("text/html"), url
            assert "script-src 'self';" in response["Content-Security-Policy"] + ";", url


@pytest.mark.sqlite
def test_no_form_takes_another_workspaces_choices(admin, workspace, ours, other, theirs):
    their_project = Project.objects.get(workspace=other)
    their_choices = [
        {"role": theirs["role_id"]},
        {"where": "projects", "projects": their_project.pk},
        {"scope": "project", "subject": their_project.slug},
        {"rows": f"limit{theirs['limit_id']}", f"limit{theirs['limit_id']}-maximum": "1"},
    ]
    before = rows_of(other)
    for action, values in list(filled_forms(admin, ours)):
        for choices in their_choices:
            if choices.keys() & values.keys():
                assert admin.post(action, values | choices).status_code in (400, 404, 409), (action, choices)
        with undone():
            usual = admin.post(action, values).status_code
        assert usual in ANSWERS_TO_A_FORM, action
        with undone():
            assert admin.post(action, values | {"workspace": other.pk}).status_code == usual, action
            assert rows_of(other) == before, action


@pytest.mark.parametrize(
    ("permissions", "not_403"),
    [
        ([], dict.fromkeys(["grant_increase", "decline_increase", "end_increase"], 404)),  # they cannot see it
        (READING, {"request_increase": 400}),  # any reader may ask, and "typed" is not an amount
    ],
    ids=["none", "reading"],
)
@pytest.mark.sqlite
def test_no_form_changes_anything_without_its_permission(admin, workspace, ours, permissions, not_403):
    client = signed_in(member(workspace, permissions=permissions))
    forms, before = list(filled_forms(admin, ours)), rows_of(workspace)
    assert len(forms) > 20
    for action, values in forms:
        response = client.post(action, values)
        assert response.status_code == not_403.get(response.resolver_match.url_name, 403), action
        assert rows_of(workspace) == before, action


@pytest.mark.parametrize("permissions", [READING, list(Permission)])
@pytest.mark.sqlite
def test_a_role_on_one_project_shows_and_changes_nothing_of_another(admin, workspace, ours, permissions):
    neighbours = fill(workspace, "zebra")
    project = Project.objects.get(slug=ours["project"])
    client = signed_in(member(workspace, permissions=permissions, projects=[project]))
    for url in addresses(ours):
        text = text_of(client.get(url, {"include_parents": "on"}))
        assert not any(f"zebra-{thing}" in text for thing in ("project", "workflow", "run", "member")), url

    before = rows_of(workspace)
    for action, values in list(filled_forms(admin, neighbours)):
        # A form for something new may be open to them, with their own project's choices.
        refusals = (400, 403) if "/new/" in action else (403, 404)
        assert client.post(action, values).status_code in refusals, action
    assert rows_of(workspace) == before


def test_a_manager_hands_out_nothing_that_they_do_not_hold(workspace, ours):
    manager = member(workspace, permissions=["workspace.manage"])
    client, before = signed_in(manager), rows_of(workspace)
    admins = Role.objects.get(workspace=workspace, name="Admins").pk
    own_role = Grant.objects.get(user=manager).role_id
    attempts = {
        "invite/": {"email": "new@example.com", "role": admins},
        "keys/new/": {"name": "key", "role": admins},
        f"members/{manager.memberships.get().pk}/": {"role": admins},
        f"keys/{ours['key_id']}/": {"role": ours["role_id"]},
        "roles/new/": {"name": "More", "permissions": ["usageLimit.edit"]},
        f"roles/{own_role}/": {"permissions": ["workspace.manage", "usageLimit.edit"]},
    }
    for path, values in attempts.items():
        response = submit(client, f"/w/acme/security/{path}", **values)
        assert response.status_code == 403, path
        assert "a permission that you do not hold" in text_of(response)
    assert rows_of(workspace) == before


@pytest.mark.sqlite
def test_every_form_needs_its_csrf_token(admin, workspace, ours):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(User.objects.get(email="admin@example.com"))
    for url in addresses(ours):
        assert strict.post(url).status_code == 403, url


# Each goes to the database that is the stricter about it.
@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\0", marks=pytest.mark.postgresql),
        pytest.param("-1", marks=pytest.mark.postgresql),
        pytest.param("9" * 5000, marks=pytest.mark.sqlite),
        pytest.param("9999-12-31", marks=pytest.mark.sqlite),
    ],
    ids=lambda text: repr(text[:9]),
)
def test_nothing_typed_or_put_in_a_url_breaks_a_page(admin, ours, text):
    names = ("page", "before", "after", "search", "run", "status", "entity", "entity_id", "actor", "since", "until")
    for url in addresses(ours):
        query = dict.fromkeys((*names, "running", "scope", "subject", "workflow", "next", "name"), text)
        assert admin.get(url, query).status_code in (200, 302, 400, 404, 405), url
    for action, values in list(filled_forms(admin, ours)):
        for name in values.keys() - {"csrfmiddlewaretoken"}:
            with undone():
                assert admin.post(action, values | {name: text}).status_code in (*ANSWERS_TO_A_FORM, 409), (
                    action,
                    name,
                )


@pytest.mark.sqlite
def test_each_page_makes_a_fixed_number_of_queries(admin, workspace, ours):
    def counts():
        found = {}
        for url in addresses(ours):
            text_of(admin.get(url))  # compiles the configuration
            with CaptureQueriesContext(connection) as queries:
                text_of(admin.get(url))
            found[url] = len(queries)
        return found

    with_one_of_everything = counts()
    for word in ("second", "third"):
        fill(workspace, word)
    assert counts() == with_one_of_everything
    assert max(with_one_of_everything.values()) <= 32
