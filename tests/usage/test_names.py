"""Each reported name has its line, and a slug never stands for two things."""

import re
from datetime import timedelta

import pytest
from django.utils.html import strip_tags

from apps.usage import services
from apps.usage.models import Cursor, ModelNameUsage
from tests.people import member, signed_in
from tests.usage.steps import as_after_the_upgrade, statement_of

NAMES = {"gpt-4o": 50, "gpt-4o-mini": 40, "o3": 30, "mistral-large-latest": 20, "deepseek-chat": 10}


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace))


def report_each(api):
    run = api.start()
    for name, tokens in NAMES.items():
        api.report(run, tokens, model=name, step="draft")


def tokens_by(api, by, query=""):
    return {group["subject"]: group["tokens"] for group in api.get(f"/usage?by={by}&{query}")["groups"]}


@pytest.mark.parametrize("rolled", [False, True])
def test_each_reported_name_has_its_line(api, client, rolled):
    report_each(api)
    if rolled:
        services.roll_up()
    assert tokens_by(api, "model") == NAMES
    assert tokens_by(api, "llm_model") == {"gpt": 90, "o-series": 30, None: 30}
    assert tokens_by(api, "model", "model=gpt") == {"gpt-4o": 50, "gpt-4o-mini": 40}
    assert tokens_by(api, "step", "model_name=gpt-4o&workflow=core/review") == {"draft": 50}
    assert [(line["item"], line["model"], line["tokens"]) for line in statement_of(client)] == [
        ("Executions", "", "0"),
        ("deepseek-chat", "", "10"),
        ("gpt-4o", "gpt", "50"),
        ("gpt-4o-mini", "gpt", "40"),
        ("mistral-large-latest", "", "20"),
        ("o3", "o-series", "30"),
    ]
    rows = client.get("/w/acme/usage/?by=model&measure=tokens").context["rows"]
    assert {row["name"]: row["tokens"] for row in rows} == NAMES
    assert client.get(f"/w/acme/usage/{rows[-1]['url']}").context["total"].tokens == 10


def test_a_name_keeps_one_group_when_another_model_takes_it(api, client):
    api.report(run := api.start(), 1, model="gpt-4o")
    api.create("/models", slug="own", matches=["gpt-4o"])
    api.report(run, 2, model="gpt-4o")
    assert tokens_by(api, "model") == {"gpt-4o": 3}
    assert [(line["model"], line["tokens"]) for line in statement_of(client)[1:]] == [("gpt", "1"), ("own", "2")]


def test_past_months_are_right_at_every_step_after_an_upgrade(api, workspace, clock, monkeypatch):
    monkeypatch.setattr(services, "IDS_PER_STEP", 4)
    months = ["since=2027-03-01&until=2027-03-31", "since=2027-04-01&until=2027-04-30"]
    report_each(api)
    clock.shift(timedelta(days=31))
    report_each(api)
    services.roll_up()
    summed = set(ModelNameUsage.objects.values_list())
    as_after_the_upgrade()
    steps = 0
    while Cursor.objects.get().unnamed_to:
        assert [tokens_by(api, "model", month) for month in months] == [NAMES, NAMES]
        services.step(workspace.pk)
        steps += 1
    assert steps > 3
    assert set(ModelNameUsage.objects.values_list()) == summed

    as_after_the_upgrade()
    services.roll_up()  # although nothing new has been reported
    assert set(ModelNameUsage.objects.values_list()) == summed


def test_two_workers_at_once_name_each_entry_once(api, workspace):
    report_each(api)
    services.roll_up()
    as_after_the_upgrade()
    cursor = Cursor.objects.get()
    for _ in range(2):
        services._backfill_names(workspace, cursor)
    assert tokens_by(api, "model") == NAMES


def test_a_new_project_is_not_charged_for_a_deleted_one_with_its_slug(api, client):
    api.finish(api.start(id="old"), report={"model": "o3", "tokens": 900})
    api.delete("/projects/core")
    api.workflow("core/review")
    api.report(api.start(), 7, model="o3")

    old, new = api.get("/usage")["groups"]
    assert re.fullmatch(r"core~\d+", old["subject"])
    assert [(each["deleted"], each["tokens"]) for each in (old, new)] == [(True, 900), (False, 7)]
    assert tokens_by(api, "workflow") == {f"{old['subject']}/review": 900, "core/review": 7}
    assert tokens_by(api, "model", "project=core") == tokens_by(api, "model", "workflow=core/review") == {"o3": 7}
    assert api.get("/usage")["dearest_runs"][0]["workflow"] == f"{old['subject']}/review"

    rows = client.get("/w/acme/usage/statements/").context["page"].items
    assert [(name.label, amounts.tokens) for name, amounts in rows] == [("core (deleted)", 900), ("core", 7)]
    for name, amounts in rows:
        assert [line["tokens"] for line in statement_of(client, project=name.path)] == ["0", str(amounts.tokens)]
    assert {line["project"] for line in statement_of(client)} == {"core", old["subject"]}
    for row in client.get("/w/acme/usage/").context["rows"]:
        assert client.get(f"/w/acme/usage/{row['url']}").context["total"].tokens == row["tokens"]


def test_nor_is_a_new_workflow_or_model(api):
    api.report(run := api.start(), 5000, model="gpt-5")  # toward the built-in one
    api.create("/models", slug="gpt", matches=["gpt-5"])
    api.finish(run, report={"model": "gpt-5", "tokens": 900})
    api.delete("/projects/core/workflows/review")
    api.delete("/models/gpt")
    api.workflow("core/review")
    api.create("/models", slug="gpt", matches=["gpt-5"])
    api.report(api.start(), 7, model="gpt-5")

    for by, parameter, path, expected in (
        ("workflow", "workflow", "core/review", [5900, 7]),
        ("llm_model", "model", "gpt", [5000, 900, 7]),
    ):
        groups = tokens_by(api, by)
        assert (list(groups.values()), groups[path]) == (expected, 7)
        assert {each: api.get(f"/usage?{parameter}={each}")["total"]["tokens"] for each in groups} == groups


def test_pages_round_each_column_alike_and_files_stay_exact(api, client):
    api.workflow("docs/write")
    api.report(api.start(), 123_459, model="unpriced")  # at the fallback rate, $100 for a million
    api.report(api.start("docs/write"), 4567, model="unpriced")
    for page in ("usage/", "usage/statements/", "", "plan/"):
        shown = set(re.findall(r"\$\d+\.\d+", strip_tags(client.get(f"/w/acme/{page}").text.split("</svg>", 1)[1])))
        assert {"$12.35", "$0.46"} <= shown, page
    assert [line["cost_usd"] for line in statement_of(client)] == ["0.00", "12.3459", "0.00", "0.4567"]
    assert api.get("/usage")["total"]["cost"] == "12.8026"
