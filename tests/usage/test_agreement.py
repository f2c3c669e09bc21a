"""The Usage page, the API, the statement, the limits' figures and the ledger tell one story."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from apps.core import clock as time
from apps.core import money
from apps.runs.models import LedgerEntry, Run
from apps.runs.services import void_report
from apps.usage import services
from tests.factories import operator
from tests.people import member, signed_in
from tests.usage.steps import as_after_the_upgrade, statement_of

ZONES = ["UTC", "Asia/Kathmandu", "America/St_Johns", "Pacific/Chatham", "Europe/London", "Pacific/Pago_Pago"]
WORKFLOWS = ["core/review", "core/triage", "docs/write"]
MODELS = ["own", "gpt-5", "gpt-5-mini", "claude-sonnet-4-5", "unheard-of"]
COLUMNS = {
    "project": "project__slug",
    "workflow": "workflow__slug",
    "model": "model_name",
    "llm_model": "llm_model__slug",
    "step": "step",
}


def figures(row, cost="cost", estimated="estimated_cost"):
    dollars = {"cost": money.parse(row[cost]), "estimated": money.parse(row[estimated])}
    return Counter(tokens=int(row["tokens"]), executions=int(row["executions"]), **dollars)


def assert_all_agree(api, client, limits):
    zone = ZoneInfo(api.get("/workspace")["timezone"])
    ledger = list(
        LedgerEntry.objects.values("kind", "counted_at", "tokens", "cost", "cost_estimated", *COLUMNS.values())
    )

    def truth(days, **where):
        total = Counter()
        for entry in ledger:
            day = entry["counted_at"].astimezone(zone).date().isoformat()
            if day.startswith(days) and all(entry[COLUMNS[name]] == value for name, value in where.items()):
                total.update(tokens=entry["tokens"], cost=entry["cost"], executions=entry["kind"] == "execution")
                total.update(estimated=entry["cost"] if entry["cost_estimated"] else 0)
        return total

    for month, last in (("2027-03", 31), ("2027-04", 30)):
        for by in COLUMNS:
            answer = api.get(f"/usage?since={month}-01&until={month}-{last}&by={by}")
            assert figures(answer["total"]) == truth(month)
            assert all(figures(day) == truth(day["day"]) for day in answer["days"])
            assert sum(money.parse(group["cost"]) for group in answer["groups"]) == truth(month)["cost"]
            for group in answer["groups"]:
                value = group["subject"].rpartition("/")[2] if group["subject"] else "" if by == "step" else None
                expected = truth(month, **{by: value})
                expected["executions"] *= by in ("project", "workflow")
                assert figures(group) == expected == sum(map(figures, group["days"]), Counter())
        runs = [run for run in Run.objects.filter(cost__gt=0) if f"{run.created_at.astimezone(zone):%Y-%m}" == month]
        dearest = sorted((run.cost for run in runs), reverse=True)[:10]
        assert [money.parse(run["cost"]) for run in answer["dearest_runs"]] == dearest

        for project in ("core", "docs"):
            expected = truth(month, project=project)
            lines = statement_of(client, month=month, project=project)
            assert sum((figures(line, "cost_usd", "of_which_estimated_usd") for line in lines), Counter()) == expected
            page = client.get("/w/acme/usage/", {"days": month, "project": project}).text
            assert all(show(expected["cost"]) in page for show in (money.show, money.show_exact))
            assert f'<dd class="figure">{expected["tokens"]:,}<' in page

    today = time.now().astimezone(zone).date()
    for limit in limits:
        since = today if limit["period"] == "day" else today.replace(day=1)
        where = f"&{limit['scope']}={limit['subject']}" if limit["subject"] else ""
        assert api.get(f"/usage?since={since}{where}")["total"][limit["kind"]] == api.used(limit)


@pytest.mark.parametrize("seed", range(len(ZONES)))
def test_they_agree_to_the_token_and_the_nano_dollar(api, workspace, clock, monkeypatch, seed):
    monkeypatch.setattr(services, "IDS_PER_STEP", 13)
    clock.move_to(datetime(2027, 3, 27, 22, tzinfo=UTC))  # a change of clocks and a month's end are near
    chance, client = random.Random(seed), signed_in(member(workspace))
    api.patch("/workspace", timezone=ZONES[seed])
    for path in WORKFLOWS[1:]:
        api.workflow(path)
    api.create("/models", slug="own")
    places = [{}, {"subject": "core"}, {"subject": "docs/write"}, {"subject": "own", "scope": "model"}]
    limits = [
        api.limit(maximum, kind, period=period, **place)
        for kind, maximum in (("tokens", 10**15), ("cost", "900000000"))
        for period, place in zip(("month", "day", "month", "month"), places, strict=True)
    ]
    limits.append(api.limit(10**6, "executions", "core", "month"))
    runs, reports, estimates, priced = [api.start()], [], [], set()

    for number in range(130):
        clock.shift(timedelta(minutes=chance.choice([0, 0, 15, 45, 350])))
        run, model, roll = chance.choice(runs), chance.choice(MODELS), chance.random()
        names = {"id": f"r{number}", "model": model, "step": chance.choice([None, "plan", "write"])}
        if roll < 0.12:
            runs.append(api.start(chance.choice(WORKFLOWS)))
        elif roll < 0.5:
            size = chance.choice([3, 10**4, 10**7])
            parts = {name: chance.randrange(size) for name in ("input_tokens", "output_tokens")}
            parts["cache_read_tokens"] = parts["input_tokens"] // 3
            api.post(f"/runs/{run['id']}/usage", **names, **(parts if roll < 0.4 else {"tokens": size}))
            reports.append((run["id"], names["id"]))
        elif roll < 0.58:
            estimates.append(run := api.start(chance.choice(WORKFLOWS)))
            api.call(run, id="call", estimate=5000, model=model)
            api.finish(run)
        elif roll < 0.64 and estimates:
            api.report(estimates.pop(0), 1234, id="call", model=model)
        elif roll < 0.72 and reports:
            void_report(operator(workspace), *reports.pop(chance.randrange(len(reports))), "A mistake")
        elif roll < 0.78 and (day := time.now().date() + timedelta(days=chance.randint(-1, 1))) not in priced:
            priced.add(day)
            rates = {name: f"{chance.uniform(0.001, 80):.6f}" for name in ("input", "output")}
            api.create("/prices", model="own", starts_on=str(day), **rates)
        elif roll < 0.8:
            api.patch("/workspace", timezone=chance.choice(ZONES))
        else:
            for _ in range(chance.randrange(1, 4)):
                services.step(workspace.pk)
        if number in (78, 120):
            as_after_the_upgrade()
            services.step(workspace.pk)
        if number == 80:
            assert_all_agree(api, client, limits)

    assert {entry.counted_at.month for entry in LedgerEntry.objects.all()} == {3, 4}
    assert_all_agree(api, client, limits)
    services.roll_up()
    assert_all_agree(api, client, limits)
