from datetime import timedelta

import pytest

from apps.prices.rules import Estimated
from apps.projects.models import Project
from apps.runs.models import LedgerEntry
from apps.runs.services import void_report
from apps.runs.sweeping import sweep
from apps.usage.services import roll_up
from tests.console.exceptions import exported
from tests.factories import operator
from tests.people import member, signed_in
from tests.policies import calls


def spend(api, tokens, **fields):
    report = {"model": "gpt-5", "input_tokens": tokens, "output_tokens": 0}
    return api.finish(api.start(**fields), report={"id": "r", **report})


@pytest.mark.parametrize("rolled", [False, True])
def test_each_kind_of_exception_is_found_once_and_nothing_else(api, workspace, clock, rolled):
    api.finish(api.start(id="under-no-limit"))
    api.workflow("core/watch", supervisor=True)
    limit = api.limit(10**6, name="=Daily")
    spend(api, 5, id="ordinary")
    spend(api, 5, id="unchecked", unchecked=True)
    spend(api, 5, id="supervisor", workflow="core/watch")
    api.finish(api.start(id="silent"))
    spend(api, 7, id="voided")
    void_report(operator(workspace), "voided", "r", "-twice")
    api.call(api.start(id="estimated"), estimate=50, model="gpt-5")
    api.finish({"id": "estimated"})
    revived = api.start(id="revived", lease_seconds=5)
    for _ in range(4):
        sweep()
        clock.shift(timedelta(seconds=2))
    api.heartbeat(revived)
    spend(api, 10**6, id="large")
    api.edit(limit, enabled=False)
    calls.publish(api)
    calls.report(api, calls.refund(api, 300_000))
    calls.report(api, calls.refund(api, 600, "c3", id="above"), attributes={"amount": 9000})
    api.post(calls.path(calls.refund(api, 5, "c2"), "resolution"), outcome="success", reason="Seen at the bank")

    if rolled:
        roll_up()
    auditor = signed_in(member(workspace, "Auditors"))
    rows = exported(auditor)
    assert [(row["category"], row["run"] or row["subject"]) for row in rows] == [
        ("overshoot", "large"),
        *((name, name) for name in ("unchecked", "revived", "supervisor", "silent", "estimated")),
        ("estimated_cost", "core/review"),
        ("voided", "voided"),
        ("unauthorized", "refund.create"),
        ("exceeded", "refund.create"),
        ("resolved_hold", "refund.create"),
        ("limit_off", "'=Daily"),
    ]
    assert (rows[0]["detail"], rows[7]["detail"]) == (
        "65 tokens over: 1,000,065 against 1,000,000 per day. Report r to gpt-5 used 1,000,000 tokens.",
        "'-twice",
    )
    assert rows[9]["detail"] == "Decision above, allowed: amount was 9,000, not 600"
    for row in rows:
        assert "12 in all" in auditor.get("/w/acme/exceptions/", {"category": row["category"]}).text
    assert exported(auditor, days="2027-02") == []
    assert auditor.get("/w/acme/exceptions/export.csv?days=soon").status_code == 400

    api.workflow("docs/write")
    assert exported(signed_in(member(workspace, "Auditors", projects=[Project.objects.get(slug="docs")]))) == []
    assert signed_in(member(workspace, "Members")).get("/w/acme/exceptions/").status_code == 403


@pytest.mark.parametrize("reason", [each for each in Estimated if each not in ("total_only", "no_price")])
def test_a_report_that_may_not_be_exact_is_listed_with_its_reason(api, workspace, reason):
    spend(api, 0, id="marked")  # with no cost, so the day's sums would not show it
    api.report(api.start(), 5, model="gpt-5")  # a bare total, which they do
    LedgerEntry.objects.filter(report_id="r").update(cost_estimated=reason)
    (row,) = exported(signed_in(member(workspace)), category="estimated")
    assert (row["run"], row["detail"]) == ("marked", f"Report r to gpt-5. {reason.label}.")


@pytest.mark.parametrize("rolled_after", range(4))
def test_what_the_job_noted_and_what_came_since_give_one_answer(api, workspace, rolled_after):
    """Only the limit's own workflow is held to it, and it stops nothing."""
    api.workflow("docs/write")
    api.limit(100, subject="core/review", period="run", mode="monitor", name="Each")
    runs = {name: api.start(id=name) for name in ("large", "late", "silent")}
    steps = [
        lambda: api.report(runs["large"], 60),
        lambda: (spend(api, 5000, workflow="docs/write"), api.report(runs["large"], 60)),
        lambda: [api.finish(run) for run in runs.values()],
        lambda: api.report(runs["late"], 1),
    ]
    for number, step in enumerate(steps):
        step()
        if number == rolled_after:
            roll_up()
    found = [(row["category"], row["run"]) for row in exported(signed_in(member(workspace))) if row["run"]]
    assert found == [("overshoot", "large"), ("silent", "silent")]
