import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from apps.core.errors import Forbidden
from apps.limits.matrix import Kind, Scope
from apps.limits.meter import Reading
from apps.runs.models import LedgerEntry
from apps.runs.services import void_report
from apps.usage import selectors, services
from apps.usage.models import Cursor, DailyUsage
from apps.usage.names import names_in
from apps.usage.report import By, usage_report
from apps.usage.statements import by_project
from apps.usage.sums import current_window, last_days, place_of
from apps.workspaces.access import Access
from apps.workspaces.locks import peek
from apps.workspaces.permissions import Permission
from tests.api import Api
from tests.factories import WorkspaceFactory, operator

ZONES = ["UTC", "Asia/Kathmandu", "Asia/Kolkata", "America/St_Johns", "Pacific/Chatham", "Europe/London"]
WORKFLOWS = ["core/review", "core/triage", "docs/write"]
FIELDS = {Scope.PROJECT: "project_id", Scope.WORKFLOW: "workflow_id", Scope.MODEL: "llm_model_id"}


def totals(access, reading, window, scope, within=None):
    by = By.LLM_MODEL if scope == Scope.MODEL else By(scope)
    return usage_report(access, reading, window, place_of(within), by, Kind.TOKENS).groups


def assert_equals_naive_sum(workspace):
    access, reading = operator(workspace), Reading(workspace.pk)
    configuration = reading.configuration
    zone = ZoneInfo(configuration.calendar.zone.key)
    ledger = list(LedgerEntry.objects.filter(workspace=workspace))

    def naive(key, window, keep=lambda entry: True):
        tokens, executions = Counter(), Counter()
        for entry in ledger:
            if window.start <= entry.counted_at < window.end and keep(entry):
                tokens[key(entry)] += entry.tokens
                executions[key(entry)] += entry.kind == "execution"
        return +tokens, +executions

    def figures(rows):
        return tuple(
            +Counter({key: getattr(row, name) for key, row in rows.items()}) for name in ("tokens", "executions")
        )

    window = last_days(reading, 9)
    for scope, field in FIELDS.items():
        tokens, executions = naive(lambda entry, field=field: getattr(entry, field), window)
        expected = tokens, Counter() if scope == Scope.MODEL else executions
        ids = {name: pk or None for pk, name in names_in(configuration, scope).items()}
        assert figures({ids[group.name]: group.amounts for group in totals(access, reading, window, scope)}) == expected
    for subject in [subject for scope in Scope for subject in configuration.subjects(scope)]:
        assert figures(selectors.daily(access, reading, window, subject)) == naive(
            lambda entry: entry.counted_at.astimezone(zone).date(),
            window,
            lambda entry, subject=subject: getattr(entry, FIELDS.get(subject.scope, "workspace_id")) == subject.id,
        )
    for standing in reading.standings(list(configuration.caps.values())):
        window = current_window(reading, standing.cap.period)
        series = selectors.daily_for_limit(access, reading, window, standing.cap)
        assert sum(amount for _, amount in series) == standing.used


@pytest.mark.parametrize("seed", range(6))
def test_any_history_gives_the_naive_sum(api, workspace, clock, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(services, "IDS_PER_STEP", 11)
    clock.move_to(datetime(2027, 3, 26, 17, 50, tzinfo=UTC))  # a month's end and a change of clocks are near
    api.patch("/workspace", timezone=ZONES[seed])
    for path in WORKFLOWS[1:]:
        api.workflow(path)
    api.create("/models", slug="opus")
    unmade = [
        {"period": period, **place}
        for period in ("day", "week", "month")
        for place in (
            {},
            {"subject": "core"},
            {"subject": "core/review", "kind": "executions"},
            {"subject": "opus", "scope": "model"},
        )
    ]
    chance.shuffle(unmade)
    runs, limits, reports, estimates = [api.start()], [], [], []

    for number in range(150):
        run, model, roll = chance.choice(runs), chance.choice(["opus", "gpt-5", "unheard-of"]), chance.random()
        clock.shift(timedelta(minutes=chance.choice([0, 0, 5, 15, 30, 400])))
        if roll < 0.12:
            runs.append(api.start(chance.choice(WORKFLOWS)))
        elif roll < 0.42:
            api.report(run, chance.randrange(10**9), id=f"r{number}", model=model)
            reports.append((run["id"], f"r{number}"))
        elif roll < 0.50:
            runs.append(run := api.start(chance.choice(WORKFLOWS)))
            api.call(run, id="call", estimate=5000, model=model)
            api.finish(run)
            estimates.append(run)
        elif roll < 0.56 and estimates:
            api.report(estimates.pop(0), 1234, id="call", model=model)
        elif roll < 0.63 and reports:
            void_report(operator(workspace), *reports.pop(chance.randrange(len(reports))), "A mistake")
        elif roll < 0.70 and unmade:
            limits.append(api.limit(10**15, **unmade.pop()))
        elif roll < 0.72 and limits:
            api.delete(f"/limits/{limits.pop(chance.randrange(len(limits)))['id']}")
        elif roll < 0.74:
            api.patch("/workspace", timezone=chance.choice(ZONES))
        elif roll < 0.94:
            for _ in range(chance.randrange(1, 5)):
                services.step(workspace.pk)
        else:
            assert_equals_naive_sum(workspace)

    assert_equals_naive_sum(workspace)
    services.roll_up()
    assert Cursor.objects.get().last_id == peek(workspace.pk).last_id
    assert_equals_naive_sum(workspace)


def test_a_day_ends_at_the_workspaces_own_midnight(api, workspace, clock):
    api.patch("/workspace", timezone="Asia/Kathmandu")
    clock.move_to(datetime(2027, 3, 17, 18, 14, 59, 999999, tzinfo=UTC))
    run = api.start()
    api.report(run, 100)
    clock.move_to(datetime(2027, 3, 17, 18, 15, tzinfo=UTC))
    api.report(run, 7)
    services.roll_up()

    reading = Reading(workspace.pk)
    days = selectors.daily(operator(workspace), reading, last_days(reading, 3), reading.configuration.workspace)
    assert [(day, used.tokens, used.executions) for day, used in days.items()] == [
        (date(2027, 3, 16), 0, 0),
        (date(2027, 3, 17), 100, 1),
        (date(2027, 3, 18), 7, 0),
    ]


@pytest.mark.parametrize("rolled", [False, True])
def test_totals_hold_only_what_may_be_read(api, workspace, rolled):
    api.workflow("docs/write")
    api.report(api.start(), 100, model="gpt-5")
    api.report(api.start("docs/write"), 7, model="gpt-5")
    neighbour = Api.of(WorkspaceFactory())
    neighbour.workflow()
    neighbour.report(neighbour.start(), 5000, model="gpt-5")
    if rolled:
        services.roll_up()
    reading = Reading(workspace.pk)
    window = current_window(reading)
    core, docs = (reading.configuration.subject_at(Scope.PROJECT, slug) for slug in ("core", "docs"))
    held = {docs.id: {Permission.LIMIT_READ}, core.id: {Permission.RUN_READ}}
    lead = Access(workspace.pk, operator(workspace).actor, frozenset(), held)

    def shares(access, by, within=None):
        return [(group.name.path, group.amounts.tokens) for group in totals(access, reading, window, by, within)]

    assert shares(operator(workspace), Scope.MODEL) == [("gpt", 107)]
    assert shares(operator(workspace), Scope.WORKFLOW, core) == [("core/review", 100)]
    assert [shares(lead, by) for by in FIELDS] == [[("docs", 7)], [("docs/write", 7)], [("gpt", 7)]]
    assert shares(lead, Scope.WORKFLOW, core) == []
    with pytest.raises(Forbidden):
        selectors.daily(lead, reading, window, core)
    with pytest.raises(Forbidden):
        shares(Access(workspace.pk, lead.actor, frozenset({Permission.RUN_READ})), Scope.PROJECT)


def test_two_workers_at_once_count_each_entry_once(api, workspace, monkeypatch):
    services.roll_up()
    api.report(api.start(), 100)
    sum_entries = services._sum_entries

    def overtaken(*arguments):
        monkeypatch.undo()
        services.step(workspace.pk)
        return sum_entries(*arguments)

    monkeypatch.setattr(services, "_sum_entries", overtaken)
    services.step(workspace.pk)
    assert sum(DailyUsage.objects.filter(grain=0).values_list("tokens", flat=True)) == 100


def test_the_number_of_queries_is_fixed(api, workspace, django_assert_num_queries):
    for path in WORKFLOWS[1:]:
        api.workflow(path)
    for path in WORKFLOWS:
        api.report(api.start(path), 100)
    services.roll_up()
    reading = Reading(workspace.pk)
    window = last_days(reading, 90)
    with django_assert_num_queries(5):
        by_project(operator(workspace), reading, window)
    with django_assert_num_queries(4):
        selectors.daily(operator(workspace), reading, window, reading.configuration.workspace)
    with django_assert_num_queries(1):
        services.roll_up()
