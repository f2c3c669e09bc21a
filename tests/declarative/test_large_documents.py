"""A document is checked before the lock is taken, and its many rows are written together."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.declarative import services
from apps.limits.models import Limit

WINDOWED = [(kind, period) for kind in ("tokens", "executions") for period in ("day", "week", "month")]


def limits_on(subjects, maximum):
    return [
        {"kind": kind, "scope": "workflow", "subject": subject, "period": period, "maximum": maximum}
        for subject in subjects
        for kind, period in WINDOWED
    ]


def put(api, limits):
    return api.expect(200, "PUT", "/config?prune=true", {"limits": limits})["changes"]


def test_the_number_of_statements_does_not_grow_with_the_limits(api):
    def statements(subjects):
        counts = []
        for limits in (limits_on(subjects, 5), limits_on(subjects, 6), []):
            with CaptureQueriesContext(connection) as queries:
                assert len(put(api, limits)) == len(subjects) * len(WINDOWED)
            counts.append(sum("INSERT" not in query["sql"] for query in queries))  # SQLite takes rows by the twenty
            assert sum("INSERT" in query["sql"] for query in queries) <= 6
        return counts

    subjects = [f"core/w{number}" for number in range(10)]
    for subject in subjects:
        api.workflow(subject)
    statements(subjects[:1])  # fills the caches
    assert statements(subjects) == statements(subjects[:1])


@pytest.mark.parametrize("by_document", [True, False])
def test_nor_does_it_grow_with_the_workflows_of_a_project_that_comes_and_goes(api, workspace, by_document):
    def statements(count):
        paths = [f"many/w{number}" for number in range(count)]
        project = {"slug": "many", "workflows": [{"slug": path.partition("/")[2]} for path in paths]}
        with CaptureQueriesContext(connection) as queries:
            api.expect(200, "PUT", "/config", {"projects": [project], "limits": limits_on(paths, 5)})
            if by_document:
                api.expect(200, "PUT", "/config?prune=true", {"projects": [{"slug": "core"}]})
            else:
                api.delete("/projects/many")
        return sum("INSERT" not in query["sql"] for query in queries)

    statements(1)  # fills the caches
    assert statements(30) == statements(2)
    entries = AuditEntry.objects.filter(entity_type="workflow", entity_name__startswith="w")
    assert Counter(entries.values_list("action", flat=True)) == {"created": 33, "removed": 33}
    assert (api.results("/limits"), chain.verify(workspace.pk).first_break) == ([], None)


def test_it_leaves_the_same_history_and_trail_as_single_edits(api, workspace):
    def records():
        entries = AuditEntry.objects.filter(entity_type="usage_limit").order_by("number")
        unlike = ("id", "number", "digest", "entity_id", "history_id")
        return [
            [{name: value for name, value in row.items() if name not in unlike} for row in rows.values()]
            for rows in (entries, Limit.history.order_by("history_id"))
        ]

    limit = api.limit(5, subject="core/review")
    api.edit(limit, maximum=6)
    api.delete(f"/limits/{limit['id']}")
    singly = records()
    for limits in (limits_on(["core/review"], 5)[:1], limits_on(["core/review"], 6)[:1], []):
        put(api, limits)
    assert records() == [rows * 2 for rows in singly]
    assert chain.verify(workspace.pk).first_break is None


def test_pruning_a_limit_removes_its_increases_and_thresholds(api):
    raised, watched, _ = (api.limit(5, period=period) for period in ("day", "week", "month"))
    api.create(f"/limits/{raised['id']}/increases", amount=1, until="2027-03-18T00:00:00Z")
    api.create("/alert-thresholds", limit=watched["id"], percent=50)
    assert len(put(api, [])) == 3
    removed = AuditEntry.objects.filter(action="removed").values_list("entity_type", flat=True)
    assert sorted(removed) == ["alert_threshold", "limit_increase", *["usage_limit"] * 3]


@pytest.mark.parametrize("edits", [1, 2])
def test_an_edit_between_comparing_and_writing_is_not_overwritten_or_missed(api, monkeypatch, edits):
    def plan(*arguments, real=services._Plan, **options):
        made = real(*arguments, **options)
        if names:
            api.edit(limit, name=names.pop())
        return made

    limit, names = api.limit(5, subject="core/review"), ["Last", "First"][:edits]
    monkeypatch.setattr(services, "_Plan", plan)
    (change,) = put(api, limits_on(["core/review"], 6)[:1])
    assert change["before"]["name"] == "Last"
    assert (api.standing(limit)["name"], api.standing(limit)["maximum"]) == ("Last", 6)


def test_projects_and_workflows_are_renamed_and_pruned_together(api):
    def statements(count):
        def named(name):
            return [{"slug": f"p{n}", "name": name, "workflows": [{"slug": "w", "name": name}]} for n in range(count)]

        with CaptureQueriesContext(connection) as queries:
            for projects in (named("Old"), named("New"), []):
                api.expect(200, "PUT", "/config?prune=true", {"projects": projects})
                assert {project["name"] for project in api.results("/projects")} == {each["name"] for each in projects}
        return sum("INSERT" not in query["sql"] for query in queries)

    statements(1)  # fills the caches
    assert statements(30) == statements(2)
    changed = AuditEntry.objects.filter(action="changed", entity_type__in=["project", "workflow"])
    assert [(entry.before["name"], entry.after["name"]) for entry in changed] == [("Old", "New")] * 66


def policy(slug, **fields):
    counters = [{"name": "all", "measure": "count", "window_seconds": 60}]
    rules = [{"name": "cap", "when": "counters.all.projected > 3", "effect": "block"}]
    return {"slug": slug, "actions": ["refund.*"], "counters": counters, "rules": rules, **fields}


@pytest.mark.parametrize(
    ("kind", "entry"), [("models", lambda slug, name: {"slug": slug, "name": name}), ("policies", policy)]
)
def test_the_statements_under_the_lock_do_not_grow_with_models_or_policies(api, workspace, monkeypatch, kind, entry):
    def carry_out(plan, access, real=services._Plan.carry_out):
        with CaptureQueriesContext(connection) as queries:
            real(plan, access)
        counts.append(len(queries))

    counts = []
    monkeypatch.setattr(services._Plan, "carry_out", carry_out)
    for number in (2, 10):
        for names in (["Old"] * number, ["New"] * number, []):
            entries = [entry(f"e{index}", name=name) for index, name in enumerate(names)]
            api.expect(200, "PUT", "/config?prune=true", {kind: entries})
            assert [each["name"] for each in api.get("/config")[kind]] == names
    assert counts[:3] == counts[3:]
    assert chain.verify(workspace.pk).first_break is None


@pytest.mark.parametrize(
    ("bound", "words"), [("MOST_POLICIES", "2 policies"), ("MOST_COUNTERS_IN_FORCE", "2 counters")]
)
def test_the_bounds_on_policies_count_what_the_document_adds_and_prunes(api, monkeypatch, bound, words):
    monkeypatch.setattr(f"apps.policies.services.{bound}", 2)
    api.expect(200, "PUT", "/config", {"policies": [policy("a")]})
    document = {"policies": [policy("b"), policy("c")]}
    error = api.refused(400, "PUT", "/config", document)
    assert (error["attr"], words in error["detail"]) == ("policies.1", True)
    api.expect(200, "PUT", "/config?prune=true", document)
