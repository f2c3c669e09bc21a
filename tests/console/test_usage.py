import pytest

from apps.projects.models import Project
from apps.usage.services import roll_up
from tests.api import Api
from tests.people import member, signed_in
from tests.usage.steps import statement_of


@pytest.mark.parametrize("name", ['=HYPERLINK("x","y")', "+1", "-1", "@sum", "\uff1d1"])
def test_a_name_in_a_statement_stays_text(api, workspace, name):
    api.create("/projects", slug="docs", name=name)
    api.workflow("docs/write", name='Café, "naïve"')
    api.report(api.start("docs/write"), 3, model=name)
    executions, model = statement_of(signed_in(member(workspace)), project="docs")
    assert (executions["item"], executions["executions"], executions["tokens"]) == ("Executions", "1", "0")
    assert (model["project_name"], model["item"]) == (f"'{name}", f"'{name}")
    assert (model["workflow_name"], model["cost_usd"], model["month"]) == ('Café, "naïve"', "0.0003", "2027-03")


@pytest.mark.parametrize("rolled", [False, True])
def test_a_lead_sees_their_own_project_alone(api, workspace, rolled):
    api.workflow("docs/write")
    api.report(api.start(id="theirs"), 100, step="secret")
    api.report(api.start("docs/write", id="ours"), 7, step="draft")
    if rolled:
        roll_up()
    held = {"permissions": ["usageLimit.read", "run.read"], "projects": [Project.objects.get(slug="docs")]}
    lead, client = Api.of(workspace, **held), signed_in(member(workspace, **held))
    answer = lead.get("/usage?by=step")
    assert [(group["name"], group["tokens"]) for group in answer["groups"]] == [("draft", 7)]
    assert [run["id"] for run in answer["dearest_runs"]] == ["ours"]
    assert {line["project"] for line in statement_of(client)} == {"docs"}
    assert client.get("/w/acme/usage/statement.csv?project=core").status_code == 400
    assert lead.refused(400, "GET", "/usage?workflow=core/review")["attr"] == "workflow"
    assert Api.of(workspace, permissions=["usageLimit.read"]).get("/usage")["dearest_runs"] == []
    Api.of(workspace, "Members").refused(403, "GET", "/usage")


def test_a_deleted_project_keeps_its_usage_and_its_statement(api, workspace):
    api.finish(api.start(), report={"model": "opus", "tokens": 9})
    api.delete("/projects/core")
    assert api.get("/usage?project=core")["total"]["tokens"] == 9
    assert [line["tokens"] for line in statement_of(signed_in(member(workspace)), project="core")] == ["0", "9"]


def test_the_page_names_a_model_until_it_has_a_price(api, workspace):
    client = signed_in(member(workspace))
    api.create("/models", slug="own")
    api.report(api.start(), 9, model="own")
    assert "own needs a price" in client.get("/w/acme/usage/").text
    api.create("/prices", model="own", starts_on="2027-01-01", input="1", output="2")
    assert "needs a price" not in client.get("/w/acme/usage/").text


def test_groups_beyond_the_largest_are_charted_as_others(api, workspace):
    run = api.start()
    for size in range(1, 9):
        api.report(run, size, step=f"step {size}")
    chart = signed_in(member(workspace)).get("/w/acme/usage/?by=step&measure=tokens").context["chart"]
    assert chart.figures[0][1] == ["8", "7", "6", "5", "4", "3", "3", "36"]


@pytest.mark.parametrize(
    "query", ["since=2027-03-02&until=2027-03-01", "since=2020-01-01", "until=9999-12-31", "since=0001-01-01", "by=x"]
)
def test_the_api_names_a_mistake(api, query):
    assert api.refused(400, "GET", f"/usage?{query}")["attr"] in query


@pytest.mark.parametrize(
    "text", ["\0", "9999-12", "0001-01", "1970-01", "9998-12", "2027-13", "9" * 5000], ids=lambda text: repr(text[:9])
)
def test_nothing_in_a_url_breaks_a_page(api, workspace, text):
    client = signed_in(member(workspace))
    whole = {"kind": "cost", "scope": "project", "subject": "core", "period": "day", "row": "a"}
    for path in ("", "statements/", "statement.csv", "foresight/"):
        for names in (("days", "month", "a-maximum"), ("project", "by", "model", "a-period"), ("model_name",)):
            assert client.get(f"/w/acme/usage/{path}", whole | dict.fromkeys(names, text)).status_code < 500
