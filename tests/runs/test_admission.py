import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.limits.matrix import MATRIX, Scope
from apps.limits.models import Limit
from apps.limits.rules import Subject
from apps.limits.services import create_limit
from apps.projects.models import Project
from apps.workspaces.editing import editing
from tests.factories import ProjectFactory, operator


def test_a_run_starts_with_a_lease_of_an_hour(api):
    run = api.start(id="r1")
    assert run == {
        "id": "r1",
        "workflow": "core/review",
        "status": "running",
        "directive": "go",
        "reason": None,
        "message": "",
        "limits": [],
        "monitored": [],
        "tokens": 0,
        "cost": "0.00",
        "queue_position": None,
        "unchecked": False,
        "on_check_failure": "allow",
        "created_at": "2027-03-17T12:00:00Z",
        "started_at": "2027-03-17T12:00:00Z",
        "finished_at": None,
        "lease_expires_at": "2027-03-17T13:00:00Z",
        "stop_deadline": None,
    }


def test_a_skipped_run_names_every_full_limit(api):
    api.create("/projects", slug="pay", name="Payments")
    api.workflow("pay/triage")
    tokens = api.limit(8_000_000, subject="pay", period="month")
    api.limit(40, "executions", "pay/triage")
    runs = [result["body"] for result in api.batch(*[{"op": "start", "workflow": "pay/triage"}] * 40)]
    api.report(runs[0], 8_000_000)

    run = api.start("pay/triage")
    assert (run["status"], run["directive"], run["reason"]) == ("skipped", "stop", "limit_full")
    assert run["message"] == (
        "Not started: 2 limits are full. Project Payments is at 8,000,000 of 8,000,000 tokens this month (resets "
        "2027-04-01). Workflow triage is at 40 of 40 executions today (resets 2027-03-18). Try after the reset, or "
        "ask an admin for more."
    )
    shown = api.standing(tokens)
    assert run["limits"][0] == {name: shown[name] for name in run["limits"][0]}
    assert api.run(run)["limits"] == run["limits"]


@pytest.mark.parametrize(
    ("kind", "subject", "period"),
    [("tokens", None, "day"), ("tokens", "core", "run"), ("executions", "core/review", "month")],
)
def test_a_maximum_of_zero_lets_nothing_run(api, kind, subject, period):
    limit = api.limit(0, kind, subject, period)
    assert (api.start()["status"], api.standing(limit)["status"]) == ("skipped", "at_limit")


@pytest.mark.parametrize("subject", [None, "core", "core/review"])
def test_no_limit_overrides_another(api, subject):
    for other in (None, "core", "core/review"):
        api.limit(10 if other == subject else 1000, subject=other)
    api.report(api.start(), 10)
    assert [limit["subject"] for limit in api.start()["limits"]] == [subject]


def test_limits_cover_only_their_own_subject(api):
    api.workflow("core/other")
    api.workflow("docs/review")
    api.limit(0, subject="core/review")
    api.limit(1, "executions", "core")
    statuses = [api.start(path)["status"] for path in ("core/review", "core/other", "core/other", "docs/review")]
    assert statuses == ["skipped", "running", "skipped", "running"]


def test_skipped_triggers_move_no_count(api):
    limits = [
        api.limit(1, "executions", "core/review"),
        api.limit(9, "executions", "core"),
        api.limit(9, "parallel", "core"),
    ]
    api.start()
    assert {result["body"]["status"] for result in api.batch(*[{"op": "start", "workflow": "core/review"}] * 50)} == {
        "skipped"
    }
    assert [api.used(limit) for limit in limits] == [1, 1, 1]


def test_raising_a_limit_lets_the_next_run_start_and_restarts_none(api):
    limit = api.limit(0)
    skipped = api.start()
    api.edit(limit, maximum=1)
    assert api.statuses([api.start(), skipped]) == ["running", "skipped"]


def test_a_limit_that_is_off_counts_and_is_not_enforced(api):
    limit = api.limit(1, "executions", "core", enabled=False)
    assert [(run["status"], run["monitored"]) for run in (api.start(), api.start())] == [("running", [])] * 2
    assert (api.used(limit), api.standing(limit)["status"]) == (2, "not_active")
    api.edit(limit, enabled=True)
    assert api.start()["status"] == "skipped"


@pytest.mark.parametrize("kind", ["executions", "parallel"])
def test_a_limit_in_monitor_mode_says_what_it_would_have_done(api, kind):
    limit = api.limit(1, kind, "core", mode="monitor")
    first, second = api.start(), api.start()
    assert (first["monitored"], second["directive"], second["limits"]) == ([], "go", [])
    assert [(each["id"], each["used"]) for each in second["monitored"]] == [(limit["id"], 1)]
    assert "monitor mode" in second["message"]


def test_a_model_limit_does_not_affect_admission(api):
    api.create("/models", slug="opus")
    api.limit(0, scope="model", subject="opus")
    assert api.start()["status"] == "running"


def test_a_supervisor_is_never_refused_takes_no_slot_and_still_counts(api):
    api.workflow("core/watch", supervisor=True)
    tokens, slots = api.limit(0), api.limit(0, "parallel", "core")
    executions = api.limit(0, "executions", "core")
    run = api.start("core/watch")
    assert api.call(run, "c", 50)["directive"] == api.report(run, 70, "c")["directive"] == "go"
    assert [api.used(limit) for limit in (tokens, slots, executions)] == [70, 0, 1]
    api.patch("/projects/core/workflows/watch", supervisor=False)
    api.finish(run)
    assert api.used(slots) == 0


def test_a_dry_run_answers_and_records_nothing(api):
    executions = api.limit(5, "executions", "core")
    api.limit(1, "parallel", "core")
    assert api.post("/runs", workflow="core/review", id="r", dry_run=True)["directive"] == "go"
    assert (api.used(executions), api.results("/runs")) == (0, [])
    api.start()
    dry, real = api.post("/runs", workflow="core/review", id="r", dry_run=True), api.start(id="r")
    assert dry == real
    assert real["queue_position"] == 1


def test_a_repeated_trigger_changes_nothing(api):
    limit = api.limit(5, "executions", "core")
    first = api.start(id="r", runner="a", payload={"x": 1, "y": [2]})
    again = b'{"workflow": "core/review", "id": "r", "runner": "a", "payload": { "y":[2], "x":1 }}'
    assert api.expect(200, "POST", "/runs", again) == first
    assert api.used(limit) == 1


@pytest.mark.parametrize(
    "change",
    [{"runner": "b"}, {"payload": {"x": True}}, {"payload": None}, {"lease_seconds": 9}, {"workflow": "core/b"}],
)
def test_the_same_id_with_other_content_conflicts(api, change):
    api.workflow("core/b")
    body = {"workflow": "core/review", "id": "r", "runner": "a", "payload": {"x": 1}}
    api.create("/runs", **body)
    assert f"`{next(iter(change))}`" in api.refused(409, "POST", "/runs", body | change)["detail"]


def test_a_payload_comes_back_exactly_as_sent(api):
    payload = '{"z": 1.10, "a": ["\\u0000", "é", 1e400, 123456789012345678901234567890],  "z": null}'.encode()
    api.expect(201, "POST", "/runs", b'{"workflow": "core/review", "id": "r", "payload": ' + payload + b"}")
    assert api.request("GET", "/runs/r").content.endswith(b'"payload":' + payload + b"}")
    assert "payload" not in api.results("/runs")[0]


def test_a_run_that_arrives_started_is_counted_past_a_full_limit(api):
    executions, slots = api.limit(0, "executions", "core"), api.limit(0, "parallel", "core")
    run = api.start(unchecked=True)
    assert (run["status"], run["unchecked"], api.used(executions), api.used(slots)) == ("running", True, 1, 1)
    api.limit(0)
    assert api.start(unchecked=True)["status"] == "stopping"


@pytest.mark.parametrize("kind", ["executions", "parallel"])
def test_a_runner_that_missed_its_answer_and_went_ahead_is_counted_once(api, kind):
    limit = api.limit(0, kind, "core")
    api.start(id="r")
    for _ in range(2):
        run = api.post("/runs", workflow="core/review", id="r", unchecked=True)
        assert (run["status"], run["unchecked"], api.used(limit)) == ("running", True, 1)


def queries_of_a_start(api):
    api.start()
    with CaptureQueriesContext(connection) as queries:
        api.start()
    return [query["sql"] for query in queries if "SAVEPOINT" not in query["sql"]]


def test_a_start_reads_no_usage_when_there_are_no_limits(api):
    assert [sql for sql in queries_of_a_start(api) if "counters_total" in sql and "INSERT" not in sql] == []


def test_a_start_costs_the_same_queries_with_1_limit_or_1000(api, workspace):
    api.limit(1000, "executions", "core")
    with_one = queries_of_a_start(api)
    with editing(operator(workspace)) as access:
        projects = [Project.objects.get(slug="core"), *ProjectFactory.create_batch(142, workspace=workspace)]
        for project in projects:
            subject = Subject(Scope.PROJECT, project.pk, project.slug, project.name, project.pk)
            for kind, scopes in MATRIX.items():
                for period in set(scopes[Scope.PROJECT]) - {"day" if kind == "executions" else None}:
                    create_limit(access, subject, kind=kind, period=period, maximum=1000)
    assert Limit.objects.count() > 1000
    assert len(queries_of_a_start(api)) == len(with_one) == {"sqlite": 6, "postgresql": 3}[connection.vendor]
