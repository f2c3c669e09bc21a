"""A workspace with a row of every model, and ways to drive the admin."""

import pkgutil
from importlib import import_module
from types import SimpleNamespace

from django.contrib import admin
from django.contrib.messages import get_messages
from django.urls import get_resolver, reverse

from apps.accounts.services import invite
from apps.projects.models import Project
from apps.runs.services import void_report
from apps.usage.services import roll_up
from apps.workspaces.selectors import role_by_name
from tests.api import Api
from tests.factories import RoleFactory, WorkspaceFactory, operator
from tests.people import member
from tests.system.isolation import seeds


def registered():
    _ = get_resolver().url_patterns  # loads the admins
    return dict(admin.site._registry)


def url(model, view="changelist", *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)


def errors(response):
    assert response.status_code == 200, response
    return response.context["adminform"].form.errors


def said(response):
    return " ".join(str(message) for message in get_messages(response.wsgi_request))


def furnish_project(api, workspace, slug, text):
    """Every name in it holds `text`."""
    api.create("/projects", slug=slug, name=f"{text} project")
    path = f"{slug}/{slug}-flow"
    api.workflow(path, name=f"{text} workflow")
    api.limit(1, kind="parallel", subject=slug)
    api.limit(10**6, subject=path)
    run = api.start(path, id=f"{slug}-run", payload={"secret": f"{text} payload"})
    api.start(path, id=f"{slug}-waiting")
    api.call(run, id=f"{slug}-call", estimate=100, model="gpt-5")
    api.report(run, 70, id=f"{slug}-report", model="gpt-5", step=f"{text} step")
    void_report(operator(workspace), run["id"], f"{slug}-report", f"{text} reason")
    return Project.objects.get(workspace=workspace, slug=slug)


def furnish(slug, text=None):
    text = text or slug
    workspace = WorkspaceFactory(slug=slug, name=f"{text} workspace")
    api, access = Api.of(workspace, name=f"{text} key"), operator(workspace)
    api.create("/models", slug=f"{slug}-model", name=f"{text} model")
    api.limit(10**9)
    project = furnish_project(api, workspace, slug, text)
    api.report({"id": f"{slug}-run"}, 5, model=f"{text} unmatched")
    role = RoleFactory(workspace=workspace, name=f"{text} role", permissions=["run.read"])
    invite(access, f"invited@{slug}.example.com", role)
    person = member(workspace, email=f"admin@{slug}.example.com", name=f"{text} person")
    member(workspace, role.name, projects=[project], email=f"lead@{slug}.example.com")
    roll_up()
    admins = role_by_name(access, "Admins")
    return SimpleNamespace(workspace=workspace, api=api, project=project, role=role, admins=admins, admin=person)


def furnish_fully(slug, text=None):
    """With each area's objects as well, from the seeds of the API's isolation test."""
    sample = furnish(slug, text)
    sample.api.workflow(f"{slug}/{slug}")
    for module in pkgutil.iter_modules(seeds.__path__):
        if module.name != "limits_and_runs":  # `furnish` has made those
            import_module(f"{seeds.__name__}.{module.name}").seed(sample.api, slug)
    return sample
