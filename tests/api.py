"""A caller of the HTTP API, the same whether Django's test client or a real server is behind it."""

import json

from django.test import Client

from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.keys import create_key
from tests.factories import RoleFactory, operator


def methods_of(view):
    """The HTTP methods that a class-based view or a viewset's route answers."""
    handlers = getattr(view, "actions", None) or dir(getattr(view, "view_class", None))
    return [method.upper() for method in ("get", "post", "put", "patch", "delete") if method in handlers]


class Api:
    def __init__(self, key, server=None):
        self.key = key
        self._http = server and server.client(key)

    @classmethod
    def of(cls, workspace, role="Admins", *, permissions=None, projects=(), name="test key"):
        """A new key with a named role, or with exactly these permissions."""
        access = operator(workspace)
        if permissions is None:
            role = role_by_name(access, role)
        else:
            role = RoleFactory(workspace=workspace, permissions=permissions)
        return cls(create_key(access, name=name, role=role, projects=projects)[1])

    def request(self, method, path, body=None):
        """`body` is sent as JSON, unless it is bytes already."""
        content = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        if self._http:
            return self._http.request(method, path, content=content)
        headers = {"Authorization": f"Bearer {self.key}"}
        return Client().generic(method, f"/api/v1{path}", content, "application/json", headers=headers)

    def expect(self, status, method, path, body=None):
        response = self.request(method, path, body)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    def refused(self, status, method, path, body=None):
        """The first error of the answer."""
        return self.expect(status, method, path, body)["errors"][0]

    def get(self, path):
        return self.expect(200, "GET", path)

    def results(self, path):
        return self.get(path)["results"]

    def create(self, path, **body):
        return self.expect(201, "POST", path, body)

    def post(self, path, **body):
        return self.expect(200, "POST", path, body)

    def patch(self, path, **body):
        return self.expect(200, "PATCH", path, body)

    def delete(self, path):
        return self.expect(204, "DELETE", path)

    def workflow(self, path="core/review", **fields):
        project, slug = path.split("/")
        assert self.request("POST", "/projects", {"slug": project}).status_code in (201, 409)
        return self.create(f"/projects/{project}/workflows", slug=slug, **fields)

    def limit(self, maximum, kind="tokens", subject=None, period="day", **fields):
        """The scope follows from the subject, unless it is given."""
        fields.setdefault("scope", "workspace" if subject is None else "workflow" if "/" in subject else "project")
        period = None if kind == "parallel" else period
        return self.create("/limits", kind=kind, subject=subject, period=period, maximum=maximum, **fields)

    def standing(self, limit):
        return self.get(f"/limits/{limit['id']}")

    def used(self, limit):
        return self.standing(limit)["used"]

    def edit(self, limit, **changes):
        return self.patch(f"/limits/{limit['id']}", **changes)

    def start(self, workflow="core/review", **fields):
        return self.create("/runs", workflow=workflow, **fields)

    def run(self, run):
        return self.get(f"/runs/{run['id']}")

    def statuses(self, runs):
        return [self.run(run)["status"] for run in runs]

    def call(self, run, id=None, estimate=None, model="opus"):
        return self.post(f"/runs/{run['id']}/calls", id=id, model=model, estimated_tokens=estimate)

    def report(self, run, tokens, id=None, model="opus", **fields):
        return self.post(f"/runs/{run['id']}/usage", id=id, model=model, tokens=tokens, **fields)

    def heartbeat(self, run):
        return self.post(f"/runs/{run['id']}/heartbeat")

    def finish(self, run, outcome="completed", **fields):
        return self.post(f"/runs/{run['id']}/finish", outcome=outcome, **fields)

    def batch(self, *commands):
        return self.post("/batch", commands=commands)["results"]
