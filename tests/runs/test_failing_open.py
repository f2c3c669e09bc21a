"""The running totals are really made unusable, by renaming their table."""

from contextlib import contextmanager

import pytest
from django.db import connection

from apps.runs import rules, tasks
from tests.console.forms import submit
from tests.people import member, signed_in

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def totals_broken():
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE counters_total RENAME TO counters_total_away")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE counters_total_away RENAME TO counters_total")


def test_runs_go_ahead_unchecked_and_the_totals_catch_up(api):
    tokens, slots = api.limit(100), api.limit(1, "parallel", "core")
    with totals_broken():
        assert api.standing(tokens).items() >= {"status": "usage_unavailable", "used": None, "maximum": 100}.items()
        runs = [api.start(), api.start()]
        assert [(run["directive"], run["unchecked"]) for run in runs] == [("go", True)] * 2
        assert api.call(runs[0], "c", 60)["directive"] == api.report(runs[1], 30)["directive"] == "go"
        api.edit(tokens, maximum=95)
    assert api.start().items() >= {"status": "on_hold", "unchecked": False}.items()
    assert (api.used(tokens), api.standing(tokens)["reserved"], api.used(slots)) == (30, 60, 2)


def test_runs_that_went_past_a_limit_meanwhile_are_stopped_on_recovery(api):
    api.limit(100)
    with totals_broken():
        run, idle = api.start(), api.start()
        api.report(run, 500)
    tasks.sweep()
    assert api.statuses([run, idle]) == ["stopping", "stopping"]


def test_a_workspace_may_choose_to_refuse(api):
    api.patch("/workspace", on_check_failure="refuse")
    api.limit(100)
    running = api.start()
    with totals_broken():
        assert api.start().items() >= {"status": "skipped", "reason": "check_failed", "unchecked": False}.items()
        assert api.call(running, "c", 5)["directive"] == "wait"
        assert api.report(running, 5)["tokens"] == 5
    assert api.start()["status"] == "running"


def test_with_no_limit_there_is_nothing_to_check(api):
    api.patch("/workspace", on_check_failure="refuse")
    with totals_broken():
        assert api.start().items() >= {"status": "running", "unchecked": False}.items()
    tasks.sweep()


def test_a_slot_freed_meanwhile_passes_on_after_recovery(api):
    api.limit(1, "parallel", "core")
    running, waiting = api.start(), api.start()
    with totals_broken():
        api.finish(running)
        assert api.run(waiting)["status"] == "on_hold"
    tasks.sweep()
    assert api.run(waiting)["status"] == "running"


def test_a_bug_is_an_error_and_never_a_go(api, monkeypatch):
    api.limit(100)
    monkeypatch.setattr(rules, "on_trigger", lambda standings: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        api.start()
    assert api.results("/runs") == []


def test_a_person_can_still_stop_a_run_from_its_page(api, workspace):
    api.create("/models", slug="opus")
    api.limit(100, subject="opus", scope="model")
    run, admin = api.start(), signed_in(member(workspace))
    with totals_broken():
        assert submit(admin, f"/w/acme/runs/{run['id']}/stop/").status_code == 302
    assert api.heartbeat(run)["status"] == "stopping"
