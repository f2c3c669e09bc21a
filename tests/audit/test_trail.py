import pytest

from apps.limits.models import Limit
from apps.limits.services import update_limit
from apps.projects.models import Project
from apps.workspaces.access import person_access
from apps.workspaces.actors import Via
from apps.workspaces.editing import editing
from apps.workspaces.models import ApiKey
from apps.workspaces.services.keys import revoke_key
from tests.api import Api
from tests.factories import UserFactory, operator


def test_a_limits_life_is_recorded_under_the_keys_name(api):
    limit = api.limit(100, subject="core")
    api.edit(limit, maximum=200)
    api.edit(limit, maximum=200)
    api.delete(f"/limits/{limit['id']}")
    removed, changed, created = api.results(f"/audit?entity_type=usage_limit&entity_id={limit['id']}")
    assert [entry["action"] for entry in (created, changed, removed)] == ["created", "changed", "removed"]
    assert (created["before"], removed["after"]) == (None, None)
    assert created["after"] == changed["before"]
    assert changed["after"] == removed["before"] == changed["before"] | {"maximum": 200}
    assert changed.items() >= {"actor": "test key", "via": "api", "at": "2027-03-17T12:00:00Z"}.items()
    assert [record.history_type for record in Limit.history.order_by("history_id")] == ["+", "~", "-"]


def test_a_cascade_leaves_an_entry_for_each_with_the_actor(api, workspace):
    api.limit(1, subject="core")
    api.limit(1, subject="core/review")
    Api.of(workspace, "Services", projects=[Project.objects.get()])
    Api.of(workspace, name="cleaner").delete("/projects/core")
    entries = api.results("/audit?actor=cleaner")
    assert {entry["action"] for entry in entries} == {"removed"}
    assert sorted(entry["entity_type"] for entry in entries) == [
        "grant",
        "project",
        "usage_limit",
        "usage_limit",
        "workflow",
    ]


def test_a_bulk_change_is_recorded_for_each_or_not_at_all(api, workspace):
    limits = [api.limit(1, period=period) for period in ("day", "week")]
    person = UserFactory(is_superuser=True)
    with editing(person_access(person, workspace.pk, Via.ADMIN)) as access:
        for limit in limits:
            update_limit(access, limit["id"], enabled=False)
    email = person.email
    person.delete()
    assert [(entry["via"], entry["after"]["enabled"]) for entry in api.results(f"/audit?actor={email}")] == [
        ("admin", False)
    ] * 2


def test_setting_up_a_workspace_is_recorded_without_secrets(api, workspace):
    other = Api.of(workspace)
    revoke_key(operator(workspace), ApiKey.objects.latest("pk"))
    api.patch("/workspace", timezone="europe/london")
    api.create("/models", slug="opus")
    text = api.request("GET", "/audit").content.decode()
    entries = api.results("/audit")
    assert {entry["entity_type"] for entry in entries} == {
        "workspace",
        "plan",
        "role",
        "api_key",
        "grant",
        "project",
        "workflow",
        "llm_model",
    }
    assert (entries[-1]["action"], entries[-1]["via"], entries[1]["after"]["timezone"]) == (
        "created",
        "command",
        "Europe/London",
    )
    for secret in (other.key, *ApiKey.objects.values_list("digest", flat=True)):
        assert secret not in text + str(list(ApiKey.history.values()))


def test_usage_makes_no_entries(api):
    api.limit(10)
    before = api.results("/audit")
    run = api.start()
    api.report(run, 10)
    api.finish(run)
    assert api.results("/audit") == before


def test_entries_are_found_by_time(api, clock):
    clock.shift(3600)
    api.limit(10)
    clock.shift(3600)
    api.limit(10, period="week")
    found = api.results("/audit?since=2027-03-17T14:00:00+01:00&until=2027-03-17T14:00:00Z")
    assert [entry["after"]["period"] for entry in found] == ["day"]


def test_an_auditor_of_one_project_sees_only_that_project(api, workspace):
    api.workflow("docs/write")
    api.limit(1, subject="core/review")
    auditor = Api.of(workspace, "Auditors", projects=[Project.objects.get(slug="core")])
    assert [entry["entity_type"] for entry in auditor.results("/audit")] == [
        "grant",
        "usage_limit",
        "workflow",
        "project",
    ]


def test_configuration_cannot_be_saved_around_the_services(api):
    api.limit(10)
    limit = Limit.objects.get()
    limit.maximum = 99
    with pytest.raises(RuntimeError, match="through its service"):
        limit.save()
    assert Limit.objects.get().maximum == 10
