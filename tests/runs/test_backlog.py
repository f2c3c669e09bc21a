"""A change that reaches very many runs is carried out in several short transactions, with the same outcome."""

import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.runs import rules, services, tasks
from apps.runs.enforcement import consequences
from apps.runs.enforcement.context import RunContext
from apps.runs.models import BacklogCursor, Intervention, Run
from apps.runs.stopping import count_stops
from apps.workspaces.locks import locked, peek
from apps.workspaces.services.workspaces import update_plan
from tests.factories import operator

AT_ONCE = 4


@pytest.fixture(autouse=True)
def _few_at_once(monkeypatch):
    monkeypatch.setattr(rules, "MOST_RUNS_AT_ONCE", AT_ONCE)


def start_many(api, count, workflow="core/review", **fields):
    return [result["body"] for result in api.batch(*[{"op": "start", "workflow": workflow, **fields}] * count)]


def count(status):
    return Run.objects.filter(status=status).count()


def after_each_transaction(workspace, measure):
    found = [measure()]
    while peek(workspace.pk).release_due:
        RunContext.transact(workspace.pk, consequences.follow_through)
        found.append(measure())
    assert not BacklogCursor.objects.exists()
    return found


def in_order_of_starting():
    return list(Run.objects.exclude(start_position=None).order_by("start_position").values_list("pk", flat=True))


def test_an_edit_releases_a_few_at_a_time_in_order_and_up_to_the_limit(api, workspace):
    limit = api.limit(0, "parallel", "core")
    start_many(api, 15)
    api.edit(limit, maximum=10)
    assert after_each_transaction(workspace, lambda: count("running")) == [0, 4, 8, 10]
    assert in_order_of_starting() == list(Run.objects.order_by("pk").values_list("pk", flat=True)[:10])


def test_the_sweep_gets_through_it_without_the_worker_but_asks_for_its_help(api, workspace, monkeypatch):
    limit, asked = api.limit(0, "parallel", "core"), []
    start_many(api, 15)
    api.delete(f"/limits/{limit['id']}")
    monkeypatch.setattr(services, "_TRANSACTIONS_IN_A_SWEEP", 2)
    monkeypatch.setattr(consequences, "ask_the_worker", asked.append)
    tasks.sweep()
    assert (count("running"), asked) == (8, [workspace.pk])
    tasks.sweep()
    assert (count("running"), asked, peek(workspace.pk).release_due) == (15, [workspace.pk], False)


def test_a_new_run_waits_behind_the_backlog_of_its_own_project_only(api, workspace):
    api.workflow("docs/write")
    limit = api.limit(0, "parallel", "core")
    start_many(api, 20)
    api.delete(f"/limits/{limit['id']}")
    newcomer = api.start()
    assert (newcomer["status"], newcomer["queue_position"]) == ("on_hold", 17)
    assert newcomer["message"].startswith("Waiting in the queue")
    assert api.start("docs/write")["status"] == "running"
    tasks.release_waiting_runs(workspace.pk)
    assert api.run(newcomer)["status"] == "running"


@pytest.mark.parametrize(("plan", "status", "running"), [(20, "on_hold", 20), (21, "running", 21)])
def test_a_new_run_takes_no_slot_of_the_plan_that_is_due_to_another_project(api, workspace, plan, status, running):
    api.workflow("docs/write")
    update_plan(operator(workspace), parallel_limit=0)
    start_many(api, 20)
    update_plan(operator(workspace), parallel_limit=plan)
    newcomer = api.start("docs/write")
    tasks.release_waiting_runs(workspace.pk)
    assert (newcomer["status"], api.run(newcomer)["status"], count("running")) == (status, status, running)


def test_new_runs_cannot_come_faster_than_the_backlog_goes(api):
    limit = api.limit(0, "parallel", "core")
    start_many(api, 30)
    api.delete(f"/limits/{limit['id']}")
    start_many(api, 100)
    assert count("on_hold") == 30 - AT_ONCE
    assert in_order_of_starting() == sorted(in_order_of_starting())


def test_a_finish_skips_a_long_queue_a_few_at_a_time(api, workspace):
    api.limit(1, "parallel", "core")
    executions = api.limit(99, "executions", "core")
    first, *_ = start_many(api, 13)
    api.edit(executions, maximum=1)
    tasks.sweep()
    api.finish(first)
    assert after_each_transaction(workspace, lambda: count("skipped")) == [5, 9, 12]


@pytest.mark.parametrize("subject", [None, "core", "core/review"])
def test_a_report_that_fills_a_limit_stops_a_few_at_a_time(api, workspace, subject):
    api.workflow("core/watch", supervisor=True)
    api.limit(10, subject=subject)
    start_many(api, 6, "core/watch")
    runs = start_many(api, 13)
    assert api.report(runs[-1], 10)["directive"] == "stop"
    assert after_each_transaction(workspace, lambda: count("stopping")) == [6, 10, 13]


@pytest.mark.parametrize("period", ["day", "run"])
def test_an_edit_stops_a_few_at_a_time_and_a_page_counts_them_all(api, workspace, period):
    limit = api.limit(1000, period=period)
    runs = start_many(api, 20)
    api.batch(*({"op": "usage", "run": run["id"], "model": "opus", "tokens": 5} for run in runs))
    with locked(workspace.pk):
        stopped = count_stops(workspace.pk)
        api.edit(limit, maximum=4)
        assert (count("stopping"), stopped()) == (4, 20)
    assert api.heartbeat(runs[-1])["directive"] == "stop"  # although its turn has not come
    assert after_each_transaction(workspace, lambda: count("stopping")) == [9, 13, 17, 20]


def test_runs_that_go_on_under_a_monitored_limit_are_each_looked_at_once(api, workspace):
    limit = api.limit(1000, mode="monitor")
    start_many(api, 10)
    api.edit(limit, maximum=0)
    assert after_each_transaction(workspace, Intervention.objects.count) == [4, 8, 10]
    assert count("running") == 10


def test_a_limit_that_fills_during_a_backlog_stops_those_that_were_already_released(api, workspace):
    slots, _ = api.limit(0, "parallel", "core"), api.limit(10)
    runs = start_many(api, 30)
    api.delete(f"/limits/{slots['id']}")
    api.heartbeat(runs[0])
    api.report(runs[0], 10)
    tasks.release_waiting_runs(workspace.pk)
    assert (count("running"), count("on_hold"), count("stopping") + count("skipped")) == (0, 0, 30)


def test_deleting_a_workflow_cancels_a_few_at_a_time_and_starts_none_of_them(api, workspace):
    api.workflow("core/other")
    api.limit(1, "parallel", "core")
    running, *waiting = start_many(api, 21)
    other = api.start("core/other")
    api.delete("/projects/core/workflows/review")
    assert count("cancelled") == 4
    assert api.heartbeat(waiting[-1])["status"] == "cancelled"
    api.finish(running)
    assert after_each_transaction(workspace, lambda: count("cancelled")) == [13, 17, 20]
    assert api.run(other)["status"] == "running"


def test_a_batch_counts_the_queue_once_and_still_gives_each_place_as_it_stood(api, monkeypatch):
    monkeypatch.setattr(rules, "MOST_RUNS_AT_ONCE", 250)
    api.limit(1, "parallel", "core")
    rng, line = random.Random(0), [run["id"] for run in start_many(api, 60)]  # the first is running
    commands, places = [], []
    for number in range(300):
        run_id, chance = rng.choice(line), rng.random()
        if chance < 0.1:
            commands.append({"op": "finish", "run": (run_id := rng.choice([run_id, line[0]])), "outcome": "failed"})
            line.remove(run_id)
        elif chance < 0.6:
            commands.append({"op": "heartbeat", "run": run_id})
        else:
            if chance < 0.75:
                line.append(run_id := f"new{number}")
            commands.append({"op": "start", "id": run_id, "workflow": "core/review"})
        places.append(line.index(run_id) or None if run_id in line else None)
    with CaptureQueriesContext(connection) as queries:
        assert [result["body"]["queue_position"] for result in api.batch(*commands)] == places
    assert sum("count(*)" in query["sql"] for query in queries) == 1
