"""Walks every API route and every model: one workspace can neither read nor change another's."""

import json
import pkgutil
import re
from importlib import import_module

import pytest

from config.urls import api_routes
from tests.api import Api, methods_of
from tests.factories import WorkspaceFactory
from tests.system.isolation import seeds
from tests.system.isolation.rows import rows_of

MARK = "victim"


def seeded(mark):
    workspace = WorkspaceFactory(slug=mark)
    api = Api.of(workspace, name=mark)
    api.workflow(f"{mark}/{mark}")
    requests = {}
    for module in pkgutil.iter_modules(seeds.__path__):
        requests |= import_module(f"{seeds.__name__}.{module.name}").seed(api, mark)
    return workspace, api, requests


@pytest.fixture
def victim(db, clock):
    return seeded(MARK)


def test_every_route_and_method_is_walked(victim):
    walked = {(route, method) for route, requests in victim[2].items() for method, _, _ in requests}
    offered = {(str(route.pattern), method) for route in api_routes for method in methods_of(route.callback)}
    assert offered == walked | {("schema", "GET")}


def test_the_owner_may_do_all_that_the_intruder_tries(victim):
    _, owner, requests = victim
    for method, path, body in (request for route in requests.values() for request in route):
        response = owner.request(method, path, body)
        assert response.status_code < 300, (method, path, response.content)


def test_another_workspaces_admin_sees_and_changes_nothing(victim):
    workspace, _, requests = victim
    _, intruder, _ = seeded("intruder")
    before = rows_of(workspace)
    for route, route_requests in requests.items():
        for method, path, body in route_requests:
            response = intruder.request(method, path, body)
            if route == "batch":
                assert {result["status"] for result in response.json()["results"]} == {404}
            elif "<" in route and method != "PUT":
                assert response.status_code == 404, (method, path, response.content)
                absent = intruder.request(method, re.sub(r"\d+", "987654", path).replace(MARK, "absent"), body)
                assert absent.status_code == 404
            elif MARK in json.dumps(body) and response.status_code >= 400:
                assert response.status_code in (400, 404), (method, path, response.content)
            elif method == "GET":
                assert response.status_code == 200
                assert MARK not in response.content.decode(), path
    assert rows_of(workspace) == before


def test_every_route_takes_a_key(victim):
    for method, path, body in (request for route in victim[2].values() for request in route):
        Api("").refused(401, method, path, body)


def test_the_same_slugs_and_ids_are_separate_in_each_workspace(api):
    other = Api.of(WorkspaceFactory())
    other.workflow()
    limits = [each.limit(100, subject="core") for each in (api, other)]
    api.report(api.start(id="r"), 100, "u")
    assert other.report(other.start(id="r"), 7, "u")["directive"] == "go"
    assert (api.used(limits[0]), other.used(limits[1])) == (100, 7)
