from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F

from apps.audit.models import AuditEntry
from apps.counters.models import Total
from apps.runs.models import Run
from apps.workspaces.models import Grant, Workspace
from tests.api import Api


def runcap(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def test_a_workspace_is_created_with_its_plan_and_admin(db):
    runcap("workspace", "create", "acme", "--timezone=Europe/London", "--parallel-limit=3", "--admin=Ops@Example.com")
    grant = Grant.objects.get()
    assert (grant.user.email, grant.role.name, grant.user.is_superuser) == ("ops@example.com", "Admins", False)
    assert not grant.user.has_usable_password()

    key = runcap("key", "create", "--workspace=acme", "--role=members", "--name=ci")
    assert key.splitlines() == [key.strip()]
    api = Api(key.strip())
    assert (
        api.get("/workspace").items()
        >= {"timezone": "Europe/London", "parallel_limit": 3, "week_start": "sunday"}.items()
    )
    runcap("workspace", "plan", "acme", "--parallel-limit=none")
    assert api.get("/workspace")["parallel_limit"] is None


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("workspace create acme", "already a workspace"),
        ("workspace create New!", "slug: Use lower-case"),
        ("workspace create new --timezone=London", "IANA"),
        ("workspace create new --parallel-limit=-1", "parallel_limit"),
        ("workspace create new --admin=nobody", "valid email"),
        ("key create --workspace=none --role=Admins --name=k", "no workspace 'none'"),
        ("key create --workspace=acme --role=Boss --name=k", "The roles are Admins, Auditors, Members, Services"),
        ("key create --workspace=acme --role=Admins --name=k --project=none", "no project 'none'"),
        ("serve --bind=nowhere", "HOST:PORT"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(workspace, arguments, complaint):
    entries = AuditEntry.objects.count()
    with pytest.raises(CommandError, match=complaint):
        runcap(*arguments.split())
    assert (Workspace.objects.count(), AuditEntry.objects.count()) == (1, entries)


@pytest.mark.parametrize("figure", ["used", "reserved-tokens", "reserved-cost", "running", "waiting"])
def test_verify_finds_a_wrong_total_and_rebuild_mends_it(api, figure):
    api.limit(100)
    api.limit(1, "parallel", "core")
    run, _ = api.start(), api.start()
    api.report(run, 10)
    api.call(run, "c", 5)
    limits = api.results("/limits")
    assert "agrees" in runcap("usage", "verify")
    Total.objects.filter(key__startswith=f"{figure}:").update(value=F("value") + 1)
    with pytest.raises(CommandError, match="differ"):
        runcap("usage", "verify")
    runcap("usage", "rebuild")
    assert api.results("/limits") == limits


def test_verify_finds_a_wrong_figure_on_a_run(api):
    api.report(api.start(), 10)
    Run.objects.update(tokens=11)
    with pytest.raises(CommandError, match="differ"):
        runcap("usage", "verify")
    Run.objects.update(tokens=10)


def test_audit_verify_names_the_workspace_and_the_entry(api):
    assert "whole" in runcap("audit", "verify")
    AuditEntry.objects.filter(number=2).delete()
    with pytest.raises(CommandError, match="acme: entry 2 is missing"):
        runcap("audit", "verify")
