from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.limits.models import Overshoot, OvershootBackfill
from apps.projects.models import Project
from apps.runs.backfill import backfill_overshoots
from apps.runs.enforcement import crossings
from apps.runs.models import Call
from apps.workspaces.locks import peek
from tests.console.exceptions import exported
from tests.people import member, signed_in


@pytest.fixture
def auditor(workspace):
    return signed_in(member(workspace, "Auditors"))


@pytest.fixture(params=["recorded", "backfilled"])
def listed(request, workspace, auditor):
    """The run and the words of each overshoot, oldest first. An upgraded installation must find the same."""

    def read():
        if request.param == "backfilled":
            Overshoot.objects.all().delete()
            OvershootBackfill.objects.create(workspace=workspace, last_id=peek(workspace.pk).last_id)
            assert "still being worked out" in auditor.get("/w/acme/exceptions/").text
            for _ in range(2):
                backfill_overshoots(workspace.pk)
        return told(auditor)

    return read


def told(client):
    return [(row["run"], row["detail"]) for row in exported(client, category="overshoot")][::-1]


@pytest.fixture
def later(clock):
    return lambda **span: clock.shift(timedelta(**span or {"seconds": 1}))


def test_the_report_that_passed_the_maximum_is_named_with_its_time(api, auditor, later, listed):
    api.create("/models", slug="opus")
    api.create("/prices", model="opus", input="1", output="1")
    limit = api.limit("10", "cost", name="Budget")
    bystander, large = api.start(id="bystander"), api.start(id="large")
    api.report(bystander, 1000)
    later(minutes=5)
    api.finish(large, report={"id": "r", "model": "opus", "tokens": 20 * 10**6})
    expected = [("large", "$10.001 over: $20.001 against $10.00 per day. Report r to opus used $20.00.")]
    for change in (lambda: None, lambda: api.edit(limit, maximum="100"), lambda: api.delete(f"/limits/{limit['id']}")):
        later(hours=1)
        change()
        assert listed() == expected
        (row,) = exported(auditor, category="overshoot")
        assert (row["at"], row["subject"], row["cost_usd"]) == ("2027-03-17T12:05:00+00:00", "Budget", "20.00")


def test_each_report_answers_for_its_own_part(api, listed):
    api.limit(100)
    small, large = api.start(id="small"), api.start(id="large")
    api.report(small, 100, "fills")
    api.report(small, 1, "a")
    api.report(large, 5000, "b")
    assert listed() == [
        ("small", "1 token over: 101 against 100 per day. Report a to opus used 1 token."),
        ("large", "5,000 tokens further over: 5,101 against 100 per day. Report b to opus used 5,000 tokens."),
    ]


@pytest.mark.parametrize("period", ["day", "run"])
def test_lowering_a_maximum_is_no_overshoot(api, later, listed, period):
    limit, run = api.limit(1000, period=period), api.start(id="a")
    api.report(run, 500)
    later()
    api.edit(limit, maximum=100)
    assert listed() == []
    api.report(run, 10, "r")
    assert listed() == [
        ("a", f"10 tokens further over: 510 against 100 per {period}. Report r to opus used 10 tokens.")
    ]


def test_usage_is_judged_by_the_limit_of_its_time(api, later, listed):
    def spend(tokens):
        later()
        api.finish(api.start(id=f"run-{tokens}"), report={"id": "r", "model": "opus", "tokens": tokens})
        later(days=1)

    old = api.start()
    spend(5000)  # before the limits
    limit = api.limit(100)
    api.limit(10, subject="core", period="run", enabled=False)
    spend(100)
    api.create(f"/limits/{limit['id']}/increases", amount=50, until="2027-03-20T23:00:00Z")
    spend(150)
    spend(151)
    spend(101)
    api.edit(limit, enabled=False)
    spend(999)
    api.limit(1, period="run")
    api.report(old, 50)
    assert [(run, words.partition(" per")[0]) for run, words in listed()] == [
        ("run-151", "1 token over: 151 against 150"),
        ("run-101", "1 token over: 101 against 100"),
    ]


def test_limits_on_models_runs_and_executions(api, listed):
    api.create("/models", slug="opus")
    api.limit(50, scope="model", subject="opus")
    api.limit(70, period="run")
    api.limit(1, "executions", "core", "week")
    run = api.start(id="a")
    api.report(run, 60, "r1")
    api.report(run, 20, "r2", model="other")
    assert api.start()["status"] == "skipped"
    api.start(id="b", unchecked=True)
    assert listed() == [
        ("a", "10 tokens over: 60 against 50 per day. Report r1 to opus used 60 tokens."),
        ("a", "10 tokens over: 80 against 70 per run. Report r2 to other used 20 tokens."),
        ("b", "1 execution over: 2 against 1 per week. The run started although the limit was full."),
    ]


@pytest.mark.parametrize("monitor", [True, False], ids=["monitor", "supervisor"])
def test_usage_that_nothing_stops_makes_one_row(api, listed, monitor):
    api.workflow("core/watch", supervisor=not monitor)
    api.limit(100, mode="monitor" if monitor else "enforce")
    run = api.start("core/watch", id="a")
    api.report(run, 99)
    api.report(run, 2, "r")
    api.report(run, 5)
    api.batch(*[{"op": "usage", "run": "a", "model": "opus", "tokens": 5}] * 2)
    words = "16 tokens over: 116 against 100 per day. Report r to opus used 2 tokens. "
    words += "The figures include 3 later reports." + " The limit was in monitor mode." * monitor
    assert listed() == [("a", words)]
    api.report(api.start("core/watch", id="large"), 5000)
    assert [run for run, _ in listed()] == ["a", "large"]


def test_a_voided_report_stays_listed_and_a_later_crossing_is_its_own(api, listed):
    api.limit(100)
    api.report(api.start(id="a"), 500, "r")
    api.post("/runs/a/usage/r/void", reason="A mistake")
    api.report(api.start(id="b"), 101, "r")
    voided = "It has since been voided by API key test key: “A mistake”."
    assert listed() == [
        ("a", f"400 tokens over: 500 against 100 per day. Report r to opus used 500 tokens. {voided}"),
        ("b", "1 token over: 101 against 100 per day. Report r to opus used 101 tokens."),
    ]


@pytest.mark.parametrize("days", [0, 1])
@pytest.mark.parametrize("reported", [10, 50, 57])
def test_a_late_report_answers_only_for_what_it_adds_to_its_estimate(api, later, listed, days, reported):
    limit = api.limit(100)
    run = api.start(id="late")
    api.call(run, "c", 50)
    api.finish(run)
    api.report(api.start(id="large"), 150, "r")
    later(days=days, seconds=1)
    if days:
        api.edit(limit, maximum=1000)
    api.report(run, reported, "c")
    words = "7 tokens further over: 207 against 100 per day. "
    words += "Report c to opus used 57 tokens, more than its reservation of 50."
    assert listed()[1:] == ([("late", words)] if reported > 50 else [])


def test_an_estimate_that_was_corrected_says_so(api, later, listed):
    limit, run = api.limit(1000), api.start(id="a")
    api.call(run, "c", 500)
    later()
    api.edit(limit, maximum=100)
    api.finish(run)
    api.report(run, 20, "c")
    words = "400 tokens over: 500 against 100 per day. Call c to opus was counted at an estimate of 500 tokens, "
    assert listed() == [("a", words + "within its reservation of 500. A report has since corrected that to 20 tokens.")]


def test_a_call_that_used_more_than_it_reserved_is_named_even_if_another_then_crosses(api, workspace, auditor):
    api.workflow("docs/write")
    api.limit(100)
    greedy, honest = api.start("docs/write", id="greedy"), api.start(id="honest")
    api.call(greedy, "g", 50)
    api.call(honest, "h", 50)
    api.report(greedy, 80, "g")
    assert told(auditor) == []
    api.report(honest, 40, "h")
    Call.objects.all().delete()  # as retention does
    words = "20 tokens over: 120 against 100 per day. Report "
    assert told(auditor) == [
        (
            "greedy",
            f"{words}g to opus used 80 tokens, more than its reservation of 50. "
            "It took room that was reserved for call h of run honest, which then passed the maximum.",
        )
    ]
    own = signed_in(member(workspace, "Auditors", projects=[Project.objects.get(slug="core")]))
    assert told(own) == [("honest", f"{words}h to opus used 40 tokens, within its reservation of 50.")]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("first", [10, 2000])
def test_a_call_with_the_providers_own_tools_is_one_row_that_says_so(api, listed, late, first):
    """The advisor's share is an entry of its own, under another id."""
    api.limit(1000)
    run = api.start(id="a")
    api.post("/runs/a/calls", id="c", model="claude-haiku-4-5", input_tokens=400, output_tokens=100, tool_calls=1)
    if late:
        api.finish(run)
    own = {"input_tokens": first, "output_tokens": 0}
    advice = {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 5000 - first, "output_tokens": 0}
    usage = own | {"iterations": [own | {"type": "message"}, advice]}
    api.post("/runs/a/usage", id="c", model="claude-haiku-4-5", format="anthropic", usage=usage)
    words = "4,000 tokens over: 5,000 against 1,000 per day. Report c to claude-haiku-4-5 used 5,000 tokens, more than "
    words += (
        "its reservation of 500. The call had provider tools or files of unknown size, which get only an allowance."
    )
    assert listed() == [("a", words)]


def test_work_that_crosses_nothing_gains_no_query(api, monkeypatch):
    api.create("/models", slug="opus")
    api.workflow("core/watch", supervisor=True)
    api.limit(10**6)
    api.limit(10**6, period="run")
    api.limit(10**6, scope="model", subject="opus")
    api.limit(100, "executions", "core")

    def queries():
        with CaptureQueriesContext(connection) as captured:
            for path in ("core/review", "core/watch"):
                run = api.start(path)
                api.call(run, "c", 10)
                api.report(run, 20, "c")
                api.call(run, "open", 10)
                api.finish(run)
                api.report(run, 20, "open")
        return len(captured)

    queries()
    noting = queries()
    monkeypatch.setattr(crossings, "note", lambda *_: None)
    monkeypatch.setattr(crossings, "note_execution", lambda *_: None)
    assert queries() == noting
