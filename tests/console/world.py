"""A workspace with one of everything, and the address of every page in it.

The walks in these tests cover every URL under /w/. A page with a new kind of URL argument fails them
until `fill` makes such a thing.
"""

from datetime import timedelta

from django.urls import URLResolver, get_resolver, reverse

from apps.accounts.services import invite
from apps.core import clock
from apps.events.services import create_webhook, send_test
from apps.projects.models import Project
from apps.workspaces.access import person_access
from apps.workspaces.actors import Via
from apps.workspaces.models import ApiKey, Grant, Membership
from apps.workspaces.services.workspaces import update_plan, update_workspace
from tests.api import Api
from tests.factories import RoleFactory, operator
from tests.people import member
from tests.policies.calls import draft, publish, refund, refunds

MARKUP = '<img src=x id="injected">'
# These are the same in every workspace.
CONSTANTS = {"kind": "tokens", "extension": "csv", "number": 1, "name": "refunded"}


def fill(workspace, word, more_words=""):
    """Returns the URL arguments, by name or by page and name. Every name holds `word` and, if it may, markup."""
    name, path = " ".join([word, *more_words.split(), MARKUP]), f"{word}-project/{word}-workflow"
    access = operator(workspace)
    update_workspace(access, name=name)
    update_plan(access, name=name, parallel_limit=100)
    api = Api.of(workspace, name=name)
    api.create("/projects", slug=f"{word}-project", name=name)
    api.workflow(path, name=name)
    api.create("/models", slug=f"{word}-model", name=name, matches=[name])
    project = Project.objects.get(workspace=workspace, slug=f"{word}-project")

    role = RoleFactory(workspace=workspace, name=name, permissions=["run.read"])
    admin = member(workspace, email=f"{word}-admin@example.com")
    person = member(workspace, name, projects=[project], email=f"{word}-member@example.com")
    invitation, _ = invite(person_access(admin, workspace.pk, Via.PAGE), f"{word}-new@example.com", role, [project])

    api.limit(1, "parallel", project.slug, name=name)
    api.limit(1000, subject=f"{word}-model", scope="model", name=name)
    api.limit(10, subject=project.slug, period="week", mode="monitor", name=name)
    limit = api.limit(2, "executions", path, warning_percent=50, name=name)
    api.finish(api.start(path), "failed", message=name)
    api.edit(limit, maximum=1)
    api.start(path)
    api.edit(limit, maximum=5)
    run = api.start(path, id=f"{word}-run", payload={name: name})
    api.report(run, 50, id=f"{word}-report", model=name, step=name)
    api.report(run, 5, model=f"unknown {name}")
    api.call(run, estimate=5, model=name)
    for _ in range(2):  # these wait
        api.start(path)

    price = api.create("/prices", model=f"{word}-model", input="1", output="5")
    api.limit("0.001", "cost", project.slug, mode="monitor", name=name)
    more = {"amount": 1, "until": (clock.now() + timedelta(days=1)).isoformat(), "reason": name}
    api.create(f"/limits/{limit['id']}/increases", **more)
    increase = api.create(f"/limits/{limit['id']}/increase-requests", **more)

    webhook = create_webhook(access, url="https://hooks.invalid/", name=name)  # no worker runs, so nothing is sent

    publish(api, refunds(name=name), f"{word}-policy")
    draft(api, refunds(name=name, default="block"), f"{word}-policy")
    refund(api, 60_000, name, id=f"{word}-approval")
    refund(api, 1, name, id=f"{word}-hold")

    recipient = api.create(
        "/alert-recipients", channel="email", address=f"{word}@example.com", name=name, project=project.slug
    )

    return CONSTANTS | {
        "recipient": recipient["id"],
        "notification": api.create(f"/alert-recipients/{recipient['id']}/test")["id"],
        "threshold": api.create("/alert-thresholds", percent=10, limit=limit["id"])["id"],
        "slug": f"{word}-policy",
        "id": f"{word}-approval",
        ("decision_resolve", "id"): f"{word}-hold",
        "webhook": webhook.pk,
        "delivery": send_test(access, webhook).pk,
        "workspace": workspace.slug,
        "project": project.slug,
        "workflow": f"{word}-workflow",
        "model": f"{word}-model",
        "limit_id": limit["id"],
        "price_id": price["id"],
        "increase_id": increase["id"],
        "run_id": run["id"],
        "report_id": f"{word}-report",
        "role_id": role.pk,
        "member_id": Membership.objects.get(user=person).pk,
        "grant_id": Grant.objects.get(user=person).pk,
        "invitation_id": invitation.pk,
        "key_id": ApiKey.objects.filter(workspace=workspace).latest("pk").pk,
    }


def _routes(patterns, route="", namespace="", arguments=()):
    for entry in patterns:
        here, names = route + str(entry.pattern), (*arguments, *entry.pattern.regex.groupindex)
        if isinstance(entry, URLResolver):
            inner = f"{namespace}{entry.namespace}:" if entry.namespace else namespace
            yield from _routes(entry.url_patterns, here, inner, names)
        else:
            yield here, f"{namespace}{entry.name}", names, entry.callback


def all_routes():
    return list(_routes(get_resolver().url_patterns))


def pages():
    """Each URL name under /w/, with its arguments' names."""
    return [(name, arguments) for route, name, arguments, _ in all_routes() if route.startswith("w/")]


def address(name, arguments, world):
    return reverse(name, kwargs={argument: world.get((name, argument)) or world[argument] for argument in arguments})


def addresses(world):
    return [address(name, arguments, world) for name, arguments in pages()]


def text_of(response):
    return response.getvalue().decode()
