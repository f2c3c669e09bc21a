import copy

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.declarative import services
from apps.projects.models import Project
from tests.api import Api
from tests.factories import WorkspaceFactory
from tests.system.isolation.rows import rows_of

POLICY = {
    "slug": "refunds",
    "actions": ["refund.*"],
    "counters": [{"name": "refunded", "measure": "sum", "field": "amount", "window_seconds": 86400}],
    "rules": [{"name": "cap", "when": "counters.refunded.projected > 100", "effect": "block"}],
}


def limit(maximum=1000, scope="project", subject="core", **fields):
    return {"kind": "tokens", "scope": scope, "subject": subject, "period": "day", "maximum": maximum} | fields


@pytest.fixture
def config():
    return {
        "projects": [
            {"slug": "core", "workflows": [{"slug": "review"}]},
            {"slug": "billing", "name": "Billing", "workflows": [{"slug": "audit", "supervisor": True}]},
        ],
        "models": [{"slug": "opus", "matches": ["claude-opus-*"]}],
        "limits": [
            limit(warning_percent=80),
            limit(500, "workflow", "billing/audit", mode="monitor"),
            limit(9000, "workspace", None, name="Everything"),
            limit(2000, "model", "opus", enabled=False),
            limit(2, kind="parallel", period=None),
        ],
        "policies": [copy.deepcopy(POLICY)],
    }


def put(api, config, query=""):
    changes = api.expect(200, "PUT", f"/config?{query}", config)["changes"]
    return [f"{change['action']} {change['type']} {change['key']}" for change in changes]


def test_an_export_fits_another_workspace_and_applying_twice_changes_nothing(api, workspace, config):
    assert len(put(api, config)) == 9
    exported, before = api.get("/config"), rows_of(workspace)
    assert put(api, config, "prune=true") == put(api, exported, "prune=true") == []
    assert rows_of(workspace) == before

    other = Api.of(WorkspaceFactory())
    put(other, {name: entries[::-1] for name, entries in exported.items()})
    assert other.get("/config") == exported
    assert [project["slug"] for project in exported["projects"]] == ["billing", "core"]
    assert other.create("/decisions", action="refund.create", attributes={"amount": 101})["result"] == "block"


def test_models_are_compared_only_if_the_document_changes_one(api):
    for config, compared in (({"models": [{"slug": "opus"}]}, True), ({"projects": [{"slug": "new"}]}, False)):
        with CaptureQueriesContext(connection) as queries:
            put(api, config)
        assert any('"llm_models_llmmodel" INNER JOIN "limits_limit"' in each["sql"] for each in queries) == compared


def test_a_dry_run_changes_nothing_and_nudges_nobody(api, workspace, django_capture_on_commit_callbacks):
    api.limit(1, "parallel", "core")
    api.limit(1000, subject="core")
    runs = [api.start(), api.start()]
    api.report(runs[0], 10)
    config, before = {"limits": [limit(5), limit(9, kind="parallel", period=None)]}, rows_of(workspace)
    with django_capture_on_commit_callbacks() as nudges:
        answer = api.expect(200, "PUT", "/config?dry_run=true", config)
    assert (answer["applied"], nudges, rows_of(workspace)) == (False, [], before)
    assert [(each["before"]["maximum"], each["after"]["maximum"]) for each in answer["changes"]] == [(1000, 5), (1, 9)]
    assert api.heartbeat(runs[0])["directive"] == "go"
    assert api.refused(400, "PUT", "/config?dry_run", config)["attr"] == "dry_run"

    with django_capture_on_commit_callbacks() as nudges:
        assert api.expect(200, "PUT", "/config", config) == answer | {"applied": True}
    assert (len(nudges), api.heartbeat(runs[0])["directive"]) == (1, "stop")


def test_a_changed_maximum_keeps_its_count_and_its_name_and_is_audited(api):
    saved = api.limit(1000, subject="core", name="Mine")
    api.report(api.start(), 300)
    assert put(api, {"limits": [limit("2k")]}) == ["change limit project core tokens per day"]
    assert [api.standing(saved)[name] for name in ("used", "maximum", "name")] == [300, 2000, "Mine"]
    assert api.results("/audit")[0]["after"]["maximum"] == 2000


def test_only_prune_removes_and_only_from_the_lists_that_are_given(api, config):
    put(api, config)
    assert put(api, {"projects": [], "models": [], "limits": [], "policies": []}) == put(api, {}, "prune=true") == []
    assert put(api, {"projects": [{"slug": "core"}]}, "prune=true") == [
        "remove limit workflow billing/audit tokens per day",
        "remove workflow billing/audit",
        "remove project billing",
    ]
    error = api.refused(400, "PUT", "/config?prune=true", {"projects": [], "limits": [limit(warning_percent=80)]})
    assert (error["attr"], "would remove the project core" in error["detail"]) == ("limits.0.subject", True)
    empty = {"projects": [], "models": [], "limits": [], "policies": []}
    put(api, empty, "prune=true")
    assert api.get("/config") == empty


@pytest.mark.parametrize(
    ("place", "entry", "attr", "words"),
    [
        ("limits", limit(subject="nowhere"), "limits.5.subject", "no project 'nowhere'"),
        ("limits", limit(), "limits.5", "listed twice"),
        ("limits", limit(kind="executions", period="run"), "limits.5.period", "takes the period"),
        ("limits", limit("1.500", period="week"), "limits.5.maximum", "mean 1,500 or 1.5"),
        ("limits", limit("1e-3", period="week"), "limits.5.maximum", "not a whole number"),
        ("limits", limit("1e99", period="week"), "limits.5.maximum", "whole number"),
        ("limits", limit(True, period="week"), "limits.5.maximum", "got `bool`"),
        ("limits", limit(period="week", enabled="nope"), "limits.5.enabled", "true or false"),
        ("limits", limit(period="week", maximun=1), "limits.5.maximun", "no such field"),
        ("limits", limit(period="week", name="a\0"), "limits.5.name", "matching regex"),
        ("projects", {"slug": "a\0"}, "projects.2.slug", "lower-case"),
        ("projects", {"slug": "new", "workflows": [{"slug": "A B"}]}, "projects.2.workflows.0.slug", "lower-case"),
        ("policies", POLICY | {"slug": "a\0"}, "policies.1.slug", "lower-case"),
        ("policies", POLICY | {"slug": "new", "counters": []}, "policies.1.rules.0.when", "refunded"),
        ("policies", {"counters": [{"window_seconds": "5m"}]}, "policies.1.counters.0.window_seconds", "no unit"),
    ],
)
def test_a_mistake_is_placed_and_changes_nothing(api, workspace, config, place, entry, attr, words):
    config[place].append(entry)
    before = rows_of(workspace)
    error = api.refused(400, "PUT", "/config", config)
    assert (error["attr"], rows_of(workspace)) == (attr, before)
    assert words in error["detail"]


@pytest.mark.parametrize("written", [1_500_000, "1.5e6", "1.5M", "1_500_000", "1,500,000", "1 500 000", "1500k"])
def test_text_is_read_as_its_field_needs(api, written):
    put(api, {"limits": [limit(written, name="no", enabled="No", warning_percent="80%")]})
    (saved,) = api.results("/limits")
    assert [saved[name] for name in ("maximum", "name", "enabled", "warning_percent")] == [1_500_000, "no", False, 80]


def test_a_counter_restart_needs_confirming_and_a_draft_is_kept(api, config):
    put(api, config)
    draft = {name: value for name, value in POLICY.items() if name != "slug"} | {"default": "block"}
    api.expect(200, "PUT", "/policies/refunds", draft)
    api.expect(201, "PUT", "/policies/unpublished", draft)
    config["policies"][0]["counters"][0]["window_seconds"] = 60

    (change,) = api.expect(200, "PUT", "/config?dry_run=true&prune=true", config)["changes"]
    assert change["restarts"] == [{"counter": "refunded", "because": "Its window changed."}]
    assert api.refused(409, "PUT", "/config", config)["attr"] == "policies.0.counters"
    assert put(api, config, "confirm_restart=true") == ["change policy refunds"]
    assert api.get("/config")["policies"][0]["counters"][0]["window_seconds"] == 60
    api.post("/policies/refunds/publish", confirm_restart=True)
    assert api.get("/config")["policies"][0]["default"] == "block"


def test_each_change_takes_its_own_permission(api, workspace, config):
    put(api, config)
    editor = Api.of(workspace, permissions=["usageLimit.edit", "policy.read"])
    config["limits"][0]["maximum"] = 1
    config["policies"][0]["mode"] = "monitor"
    for query in ("", "dry_run=true"):
        assert editor.refused(403, "PUT", f"/config?{query}", config)["attr"] == "policies.0"
    assert "cannot be pruned" in editor.refused(403, "PUT", "/config?prune=true", {"models": []})["detail"]
    del config["policies"]
    assert put(editor, config) == ["change limit project core tokens per day"]


def test_a_partial_view_never_prunes_what_it_could_not_see(api, workspace, config):
    put(api, config)
    whole = api.get("/config")
    lead = Api.of(workspace, projects=[Project.objects.get(slug="core")])
    seen = lead.get("/config")
    assert ("billing" in str(seen), "policies" in seen) == (False, False)
    assert api.refused(400, "PUT", "/config?prune=true", seen)["attr"] == "partial"
    assert put(lead, seen | {"partial": False, "policies": []}, "prune=true") == []

    members_view = Api.of(workspace, "Members").get("/config")
    assert list(members_view) == ["projects", "models"]
    assert put(api, members_view, "prune=true") == []
    assert api.get("/config") == whole


def test_the_configuration_is_not_compiled_again_for_each_limit(api, monkeypatch):
    def compilations(count):
        projects = [{"slug": f"p{count}-{n}"} for n in range(count)]
        with CaptureQueriesContext(connection) as queries:
            put(api, {"projects": projects, "limits": [limit(subject=each["slug"]) for each in projects]})
        return sum("workspaces_plan" in query["sql"] for query in queries)

    assert 0 < compilations(20) <= compilations(2)
    monkeypatch.setattr(services, "MOST_CHANGES", 1)
    assert "2 changes" in api.refused(413, "PUT", "/config", {"models": [{"slug": "a"}, {"slug": "b"}]})["detail"]


@pytest.mark.parametrize(
    ("written", "saved"), [(250, "250.00"), ("$1,250.5", "1250.50"), ("1.1250", "1.125"), ("1e-7", "0.0000001")]
)
def test_a_cost_is_exact_and_its_export_reads_back(api, written, saved):
    (change,) = api.expect(200, "PUT", "/config", {"limits": [limit(written, kind="cost")]})["changes"]
    assert change["after"]["maximum"] == api.results("/limits")[0]["maximum"] == saved
    assert put(api, api.get("/config")) == []


@pytest.mark.parametrize(
    "value", ["1e999", "9" * 400, '"\\ud800"', *("[" * n + "]" * n for n in range(700, 1001, 10))], ids=len
)
def test_odd_json_is_refused(api, value):
    api.refused(400, "PUT", "/config", f'{{"limits": [{{"maximum": {value}}}]}}'.encode())
