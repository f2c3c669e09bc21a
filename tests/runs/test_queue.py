import pytest

from apps.runs import rules, tasks
from apps.workspaces.services.workspaces import update_plan
from tests.factories import operator


def set_plan(workspace, parallel_limit):
    update_plan(operator(workspace), parallel_limit=parallel_limit)


def start_many(api, count, workflow="core/review"):
    return [result["body"] for result in api.batch(*[{"op": "start", "workflow": workflow}] * count)]


def test_a_held_run_shows_its_place_and_counts_nothing(api):
    api.patch("/projects/core", name="Payments")
    api.limit(4, "parallel", "core")
    executions = api.limit(99, "executions", "core")
    *_, first, second = start_many(api, 6)
    assert (second["status"], second["directive"], second["reason"]) == ("on_hold", "wait", "parallel_limit")
    assert second["message"] == (
        "Waiting for a slot: Project Payments is at 4 of 4 runs in parallel. This one is 2nd in line."
    )
    assert api.used(executions) == 4
    assert [run["queue_position"] for run in api.results("/runs?status=on_hold")] == [2, 1]
    assert api.finish(first)["status"] == "cancelled"
    assert (api.run(second)["queue_position"], api.used(executions)) == (1, 4)


def test_runs_that_share_a_timestamp_start_in_order_of_arrival(api):
    api.limit(1, "parallel", "core")
    runs = [api.start(id=name) for name in ("m", "z", "a", "q")]
    assert len({run["created_at"] for run in runs}) == 1
    for done, run in enumerate(runs[:-1], 1):
        api.finish(run)
        assert api.statuses(runs) == ["completed"] * done + ["running"] + ["on_hold"] * (3 - done)


def test_a_parallel_limit_counts_what_is_already_running(api):
    start_many(api, 2)
    assert api.limit(2, "parallel", "core")["used"] == 2
    assert api.start()["status"] == "on_hold"


def test_raising_a_parallel_limit_starts_the_oldest(api, workspace):
    limit = api.limit(1, "parallel", "core")
    _, *waiting = start_many(api, 6)
    api.edit(limit, maximum=3)
    tasks.release_waiting_runs(workspace.pk)
    assert api.statuses(waiting) == ["running"] * 2 + ["on_hold"] * 3
    assert "is at 3 of 3 runs" in api.run(waiting[2])["message"]


@pytest.mark.parametrize("change", [{"enabled": False}, {"mode": "monitor"}, None])
def test_turning_off_or_removing_a_limit_releases_all(api, change):
    limit = api.limit(0, "parallel", "core")
    start_many(api, 200)
    api.edit(limit, **change) if change else api.delete(f"/limits/{limit['id']}")
    tasks.sweep()  # as if the nudge was lost
    assert len(api.results("/runs?status=running&page_size=1000")) == 200


def test_a_new_run_does_not_take_a_slot_before_the_job_has_run(api):
    limit = api.limit(0, "parallel", "core")
    older = api.start()
    api.edit(limit, maximum=1)
    assert api.statuses([api.start(), older]) == ["on_hold", "running"]


def test_a_run_whose_period_limit_is_full_at_its_turn_is_skipped(api):
    api.workflow("core/other")
    api.limit(1, "parallel", "core")
    api.limit(100, subject="core/review")
    running, doomed, other = api.start(), api.start(), api.start("core/other")
    api.finish(running, report={"model": "opus", "tokens": 100})
    assert api.statuses([running, doomed, other]) == ["completed", "skipped", "running"]
    assert api.run(doomed)["reason"] == "limit_full"


def test_the_plan_holds_runs_and_releases_the_oldest_of_any_project(api, workspace):
    api.workflow("docs/write")
    set_plan(workspace, 1)
    runs = [api.start(path) for path in ("core/review", "docs/write", "core/review", "docs/write", "docs/write")]
    assert (runs[1]["reason"], runs[1]["limits"][0]["id"], runs[1]["limits"][0]["used"]) == ("plan_limit", None, 1)
    assert [run["queue_position"] for run in runs] == [None, 1, 1, 2, 3]
    api.finish(runs[0])
    assert api.statuses(runs[1:]) == ["running", "on_hold", "on_hold", "on_hold"]
    set_plan(workspace, 3)
    tasks.sweep()
    assert api.statuses(runs[1:]) == ["running", "running", "running", "on_hold"]


def test_a_full_project_holds_up_no_other(api, workspace, django_assert_max_num_queries):
    api.workflow("docs/write")
    set_plan(workspace, 2)
    api.limit(1, "parallel", "core")
    api.start()
    elsewhere = api.start("docs/write")
    crowd = start_many(api, 1000)
    latecomer = api.start("docs/write")
    with django_assert_max_num_queries(16):
        api.finish(elsewhere)
    assert api.statuses([crowd[0], latecomer]) == ["on_hold", "running"]


def test_lowering_a_parallel_or_execution_limit_interrupts_nothing(api):
    limits = [api.limit(5, kind, "core") for kind in ("parallel", "executions")]
    run = api.start()
    for limit in limits:
        api.edit(limit, maximum=0)
    assert api.heartbeat(run)["directive"] == api.call(run)["directive"] == "go"


def test_a_full_queue_skips(api, monkeypatch):
    monkeypatch.setattr(rules, "MOST_WAITING_RUNS", 2)
    monkeypatch.setattr(rules, "MOST_WAITING_BYTES", 20)
    api.limit(0, "parallel", "core")
    runs = [api.start(payload=payload) for payload in ("x" * 10, "x" * 10, None, None)]
    assert [run["reason"] for run in runs] == ["parallel_limit", "queue_full", "parallel_limit", "queue_full"]
    api.finish(runs[0])
    assert api.start(payload="x" * 10)["status"] == "on_hold"


@pytest.mark.parametrize("path", ["/projects/core", "/projects/core/workflows/review"])
def test_deleting_cancels_waiting_runs_and_lets_running_ones_finish(api, path):
    api.limit(1, "parallel", "core")
    tokens = api.limit(1000)
    running, waiting = api.start(), api.start()
    api.delete(path)
    assert api.refused(404, "POST", "/runs", {"workflow": "core/review"})["attr"] == "workflow"
    assert api.report(running, 5)["directive"] == "go"
    api.finish(running)
    assert [(run["workflow"], run["status"]) for run in api.results("/runs?project=core")] == [
        ("core/review", "cancelled"),
        ("core/review", "completed"),
    ]
    assert (api.used(tokens), api.run(waiting)["message"]) == (5, "Cancelled: its workflow was deleted.")


def test_runs_are_listed_by_filter_and_page(api):
    api.workflow("core/other")
    api.workflow("docs/review")
    api.limit(0, subject="docs")
    for name, path in (("a", "core/review"), ("b", "core/other"), ("c", "docs/review")):
        api.start(path, id=name)

    def ids(query):
        return "".join(run["id"] for run in api.results(f"/runs?{query}"))

    assert [ids(query) for query in ("", "status=running", "project=docs", "reason=limit_full")] == [
        "cba",
        "ba",
        "c",
        "c",
    ]
    assert [ids(query) for query in ("workflow=core/review", "workflow=review", "project=none")] == ["a", "ca", ""]
    page = api.get("/runs?page_size=2")
    assert api.get(page["next"].partition("/api/v1")[2]) == {"results": api.results("/runs")[2:], "next": None}
