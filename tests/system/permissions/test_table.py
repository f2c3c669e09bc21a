"""Every permission against every endpoint, page and admin view. The rows are in endpoints, pages and admin."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
import time_machine
from django.contrib import admin as django_admin
from django.db import transaction
from django.test import Client, RequestFactory, override_settings

from tests.api import methods_of
from tests.console.world import all_routes, text_of
from tests.system.permissions import admin, endpoints, pages
from tests.system.permissions.doors import AdminView, sent_to_sign_in
from tests.system.permissions.rules import MEMBERS
from tests.system.permissions.world import World, state

TABLE = [*endpoints.ROWS, *pages.ROWS, *admin.ROWS]
# Django's own, which only redirect to a route that the table has, or say that there is no such path.
FORWARDS = re.compile(r"admin/\w+/\w+/<path:object_id>/|admin/\(\?P<url>\.\*\)\$|\^api/")

pytestmark = [pytest.mark.django_db, pytest.mark.sqlite]


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@pytest.fixture(scope="module")
def world(django_db_setup, django_db_blocker):
    quick = override_settings(
        WHITENOISE_AUTOREFRESH=True, PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]
    )
    noon = time_machine.travel(datetime(2027, 3, 17, 12, tzinfo=UTC), tick=False)
    with django_db_blocker.unblock(), quick, noon as clock, undone():
        world = World({holder for row in TABLE for holder in (*row.rule.allowed(), *row.rule.refused())})
        clock.shift(1)  # so that renewing a lease is a change
        yield world


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_the_rule_is_enough_and_nothing_less_is(world, row):
    send, wrong = row.prepare(world), []
    for allowed, holders in ((True, row.rule.allowed()), (False, row.rule.refused())):
        for holder in holders:
            with undone():
                response = send(holder)
                as_expected = (row.is_served if allowed else row.is_refused)(world, response)
                changed = {label for label, _ in state() ^ world.state}
            if not as_expected or bool(changed) != (allowed and row.writes):
                verdict = "allowed" if allowed else "refused"
                wrong.append(f"{holder} should be {verdict}: {response.status_code}, changed {sorted(changed)}")
    assert not wrong, "\n".join(wrong)


def routes():
    """Each route's name or, if it has none or is the API's, its pattern; its pattern; and its view."""
    for pattern, name, _, view in all_routes():
        if not FORWARDS.fullmatch(pattern):
            yield pattern.removesuffix("/") if name.endswith("None") or name.startswith("api:") else name, pattern, view


def test_the_table_names_every_route_and_method(world):
    offered = set()
    for name, _, view in routes():
        if name not in pages.FOR_STRANGERS | pages.FOR_ANYONE_SIGNED_IN:
            offered |= {(name, method) for method in methods_of(view) or ["GET"]}
    assert offered - {(row.route(world), row.method) for row in TABLE} == set()
    assert (pages.FOR_STRANGERS | pages.FOR_ANYONE_SIGNED_IN) - {name for name, *_ in routes()} == set()


def test_the_table_names_every_admin_action(world):
    request = RequestFactory().get("/admin/")
    request.user = world.operator
    offered = {
        (model._meta.label, action)
        for model, model_admin in django_admin.site._registry.items()
        for action in model_admin.get_actions(request)
    }
    posts = [row for row in TABLE if isinstance(row, AdminView) and row.method == "POST" and row.view == "changelist"]
    assert offered == {(row.target, row.values["action"]) for row in posts}


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_what_belongs_to_no_workspace_shows_and_changes_none(world, method):
    for name, pattern, _ in routes():
        if name not in pages.FOR_STRANGERS | pages.FOR_ANYONE_SIGNED_IN:
            continue
        url = "/" + re.sub(r"\(\?P<.*?\)|<.*?>", "1", pattern).replace("^", "").removesuffix("$")
        with undone():
            response = Client().generic(method, url)
            assert sent_to_sign_in(response) or name in pages.FOR_STRANGERS, url
            assert response.status_code < 500, url
            assert "ours-" not in text_of(response), url
            assert state() == world.state, url
        if method == "GET" and name in pages.FOR_ANYONE_SIGNED_IN:
            response = world.browsers[MEMBERS.allowed()[0]].get(url)
            assert response.status_code < 500, url
            assert not sent_to_sign_in(response), url
