"""How entries are found and shown. What is stored stays as it is."""

import re

import pytest
from django.utils.html import strip_tags

from apps.limits.models import Limit
from apps.prices.models import Price
from tests.api import Api
from tests.people import member, signed_in

UNTIL = "2027-03-20"


@pytest.fixture
def admin(workspace):
    return signed_in(member(workspace))


def rows(client, **query):
    return client.get("/w/acme/audit/", query).context["entries"]


def changes(row):
    return {change.field: (change.before, change.after) for change in row.changes}


def history(client, model, pk):
    text = client.get(f"/admin/{model._meta.app_label}/{model._meta.model_name}/{pk}/history/").text
    return re.sub(r"\s+", " ", strip_tags(text)).replace("&rarr;", "→")


def test_dollars_are_shown_as_dollars(api, admin):
    limit = api.edit(api.limit("100", "cost", name="250.00"), maximum="1250")
    api.create(f"/limits/{limit['id']}/increases", amount="0.5", until=UNTIL)
    api.create("/models", slug="mine", name="Mine", matches=["mine"])
    price = api.create("/prices", model="mine", input="3", output="15")
    api.patch(f"/prices/{price['id']}", input="0.000015", cache_read="1")
    api.report(api.start(id="a"), 10**6, "r", model="mine")
    api.post("/runs/a/usage/r/void", reason="12.00")

    void, repriced, _, _, increase, raised, created = map(changes, rows(admin)[:7])
    assert (void["Cost"][1][0], void["Reason"][1], void["Tokens"][1]) == ("$", "12.00", "1,000,000")
    assert repriced == {"Input": ("$3.00", "$0.000015"), "Cache read": ("", "$1.00")}
    assert (increase["Amount"], raised) == (("", "$0.50"), {"Maximum": ("$100.00", "$1,250.00")})
    assert created["Name"] == ("", "250.00")
    assert "Maximum: $100.00 → $1,250.00" in history(admin, Limit, limit["id"])
    assert "Input: $3.00 → $0.000015 Cache read: None → $1.00" in history(admin, Price, price["id"])
    assert api.results("/audit?entity_type=usage_limit")[0]["after"]["maximum"] == "1250.00"


def test_limits_of_workflows_with_one_name_are_told_apart_even_when_removed(api, admin):
    api.workflow("growth/review")
    api.patch("/projects/growth", name="Märketing")
    for path in ("core/review", "growth/review"):
        limit = api.limit(10, subject=path, name="Daily")
        api.create(f"/limits/{limit['id']}/increases", amount=5, until=UNTIL)
        api.create("/alert-thresholds", percent=10, limit=limit["id"])
    api.delete(f"/limits/{limit['id']}")

    found = rows(admin, entity="daily")
    assert [row.applies_to for row in found] == ["Workflow growth/review"] * 6 + ["Workflow core/review"] * 3
    assert changes(found[-3])["Limit"] == ("", "Daily")
    for words in ("growth/review", "daily MÄRKETING"):
        found = rows(admin, entity=words, entity_type="usage_limit")
        assert [row.applies_to for row in found] == ["Workflow growth/review"] * 4
    assert [row.applies_to for row in rows(admin, entity_type="workflow")] == ["Project growth", "Project core"]
    assert "Workflow growth/review" in admin.get("/admin/audit/auditentry/", follow=True).text


def test_who_raised_a_limit_includes_its_increases(api, admin, workspace):
    other, limit = api.limit(10, period="week", name="Weekly"), api.limit(10, name="Daily")
    api.create(f"/limits/{other['id']}/increases", amount=7, until=UNTIL)
    asked = api.create(f"/limits/{limit['id']}/increase-requests", amount=5, until=UNTIL, reason="Launch")
    Api.of(workspace, name="approver").post(f"/increases/{asked['id']}/approval", approve=True)

    expected = [("granted", "approver"), ("requested", "test key"), ("created", "test key")]
    for found in (
        rows(admin, entity_type="usage_limit", entity="daily"),
        rows(admin, entity_type="usage_limit", entity_id=limit["id"]),
        admin.get(f"/w/acme/limits/{limit['id']}/").context["entries"],
    ):
        assert [(row.action, row.entry.actor) for row in found] == expected
    assert [entry["actor"] for entry in api.results(f"/audit?limit_id={limit['id']}")] == [by for _, by in expected]
    assert len(api.results(f"/audit?entity_type=usage_limit&entity_id={limit['id']}")) == 1
    shown = history(admin, Limit, limit["id"])
    assert "approver Temporary increase: 5 tokens more for Daily Status: requested → granted" in shown
    assert "Weekly" not in shown


def test_a_day_is_the_workspaces_and_is_included_and_a_time_needs_its_offset(api, clock):
    api.patch("/workspace", timezone="Asia/Tokyo")
    api.limit(1, name="Before midnight")
    clock.shift(3 * 3600)
    api.limit(1, period="week", name="At midnight")

    def found(query):
        return [entry["entity_name"] for entry in api.results(f"/audit?entity_type=usage_limit&{query}")]

    for query in ("since=2027-03-17&until=2027-03-17", "until=2027-03-18T00:00:00+09:00", "until=2027-03-17T15:00:00Z"):
        assert found(query) == ["Before midnight"]
    assert found("since=2027-03-18") == found("since=2027-03-17t15:00:00z") == ["At midnight"]
    assert len(found("since=0001-01-01&until=9999-12-31")) == 2
    for name in ("since", "until"):
        error = api.refused(400, "GET", f"/audit?{name}=2027-03-17T15:00:00")
        assert (error["attr"], "offset" in error["detail"]) == (name, True)


def test_an_id_that_no_database_can_hold_is_refused_or_finds_nothing(api):
    huge = "9" * 25
    assert api.refused(400, "GET", f"/audit?limit_id={huge}")["attr"] == "limit_id"
    assert api.results(f"/audit?entity_id={huge}") == []
