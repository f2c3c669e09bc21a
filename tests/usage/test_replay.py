import random
from datetime import UTC, date, datetime, timedelta
from urllib.parse import urlencode

import pytest
from django.db.models import F

from apps.projects.models import Project
from apps.runs.services import void_report
from apps.usage import grouping, replay
from apps.usage.services import roll_up
from tests.api import Api
from tests.factories import WorkspaceFactory, operator
from tests.people import member, signed_in
from tests.usage.steps import live

WORKFLOWS = ["core/review", "core/watch", "docs/write"]
LIMITS = [
    {"kind": "tokens", "scope": "workspace", "period": "day", "maximum": 3000},
    {"kind": "cost", "scope": "project", "subject": "core", "period": "week", "maximum": "0.35"},
    {"kind": "tokens", "scope": "model", "subject": "own", "period": "day", "maximum": 1500},
    {"kind": "executions", "scope": "workflow", "subject": "core/review", "period": "day", "maximum": 2},
    {"kind": "tokens", "scope": "project", "subject": "core", "period": "run", "maximum": 600},
    {"kind": "tokens", "scope": "project", "subject": "docs", "period": "month", "maximum": 0},
]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setitem(grouping.KEYS, grouping.BLOCK_NUMBER, F("id") / 16)
    monkeypatch.setattr(replay, "BLOCK", 16)


def replayed(api, **limit):
    return api.get(f"/usage/replay?{urlencode(limit)}")


@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: "-".join(map(str, limit.values())))
def test_it_names_the_runs_that_the_real_limit_skips_and_stops(api, clock, limit):
    """The same traffic goes to two workspaces, of which one has the limit."""
    chance, limited = random.Random(1), Api.of(WorkspaceFactory())
    limited.workflow()
    for each in (api, limited):
        each.patch("/workspace", timezone="Asia/Kathmandu")
        each.workflow("core/watch", supervisor=True)
        each.workflow("docs/write")
        each.create("/models", slug="own")
    limited.create("/limits", **limit)

    def send(op, **command):
        clock.shift(timedelta(seconds=1))
        for each in (api, limited):
            each.batch({"op": op, **command})

    for day in range(4):
        clock.move_to(datetime(2027, 3, 19 + day, 19, tzinfo=UTC))
        running = []
        for number in range(40):
            roll = chance.random()
            if roll < 0.3 or not running:
                running.append(f"run-{day}-{number}")
                send("start", id=running[-1], workflow=chance.choice([*WORKFLOWS, "core/review"]))
            elif roll < 0.85:
                send("usage", run=chance.choice(running), model=chance.choice(["own", "other"]), tokens=300)
            else:
                send("finish", run=running.pop(0), outcome="completed")
        for run in running:
            send("finish", run=run, outcome="completed")
        if day == 2:
            roll_up()  # and the last day stays in the ledger's tail

    effects = {"limit_full": "skipped", "stopped_by_limit": "stopped"}
    real = {
        run["id"]: effect for reason, effect in effects.items() for run in limited.results(f"/runs?reason={reason}")
    }
    answer = replayed(api, **limit)
    assert len(real) > 3
    assert {run["id"]: run["effect"] for run in answer["runs"]} == real
    assert [answer[effect] for effect in effects.values()] == [
        [*real.values()].count(each) for each in effects.values()
    ]


@pytest.mark.parametrize("rolled", [False, True])
def test_a_void_makes_room_again(api, workspace, clock, rolled):
    api.finish(api.start(id="mistaken"), report={"id": "r", "model": "opus", "tokens": 100})
    api.finish(api.start(id="while-full"))
    void_report(operator(workspace), "mistaken", "r", "A mistake")
    api.start(id="afterwards")
    if rolled:
        roll_up()
    answer = replayed(api, kind="tokens", scope="workspace", period="day", maximum=100)
    assert [(run["id"], run["effect"]) for run in answer["runs"]] == [("while-full", "skipped")]
    assert len(answer["windows"]) == 90
    assert [window["filled_at"] for window in answer["windows"] if window["filled_at"]] == ["2027-03-17T12:00:00Z"]


def test_it_keeps_to_what_may_be_read(api, workspace):
    api.workflow("docs/write")
    api.start()
    lead = Api.of(workspace, permissions=["usageLimit.read"], projects=[Project.objects.get(slug="core")])
    limit = {"kind": "executions", "scope": "project", "period": "day", "maximum": 0}
    answer = replayed(lead, subject="core", **limit)
    assert (answer["skipped"], answer["runs"]) == (1, [])
    lead.refused(403, "GET", f"/usage/replay?subject=docs&{urlencode(limit)}")
    lead.refused(403, "GET", "/usage/suggestion?kind=tokens&scope=workspace&period=day")
    api.refused(400, "GET", "/usage/replay?kind=executions&scope=workspace&period=day&maximum=1")
    api.refused(400, "GET", "/usage/replay?kind=tokens&scope=workspace&period=day&maximum=-1")


def test_suggestions_say_how(api, workspace, clock):
    def suggested(period, kind="tokens"):
        return tuple(api.get(f"/usage/suggestion?kind={kind}&scope=project&subject=core&period={period}").values())

    assert suggested("day") == suggested("run") == (None, None)
    live(api, clock, date(2027, 4, 4), [1000] * 10 + [90_000] + [1000] * 10 + [1010] * 50)
    ending = ". This is 20% more, rounded up."
    assert suggested("day") == (1300, f"95% of the last 70 days used at most 1,010{ending}")
    assert suggested("week") == (120_000, f"The busiest of the last 10 weeks used 96,000{ending}")
    assert suggested("month") == (38_000, f"Last month used 31,310{ending}")
    assert suggested("run")[0] == 110_000
    assert suggested("day", "cost")[0] == "0.13"

    query = {"kind": "tokens", "scope": "project", "subject": "core", "period": "day", "row": "a", "a-maximum": "2k"}
    text = signed_in(member(workspace)).get("/w/acme/usage/foresight/", query).text
    assert "Use 1,300" in text
    assert "2,000 would have filled in 1 of the last 90 days, skipped 0 runs and stopped 0." in text
