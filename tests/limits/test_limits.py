import itertools

import pytest
from django.db import IntegrityError, transaction

from apps.limits.models import Limit
from apps.limits.services import update_limit
from apps.workspaces.editing import editing
from apps.workspaces.services.workspaces import update_plan
from tests.factories import LimitFactory, ProjectFactory, operator

WINDOWS = ("day", "week", "month")
ALLOWED = {
    *itertools.product(["tokens"], ["workspace", "project", "workflow", "model"], WINDOWS),
    *itertools.product(["tokens"], ["workspace", "project", "workflow"], ["run"]),
    *itertools.product(["executions"], ["project", "workflow"], WINDOWS),
    ("parallel", "project", None),
}
SUBJECTS = {"workspace": None, "project": "core", "workflow": "core/review", "model": "opus"}


def test_exactly_the_matrix_can_be_limited_and_each_only_once(api):
    api.create("/models", slug="opus")
    for kind, scope, period in itertools.product(
        ["tokens", "executions", "parallel"], SUBJECTS, [*WINDOWS, "run", None]
    ):
        body = {"kind": kind, "scope": scope, "subject": SUBJECTS[scope], "period": period, "maximum": 5}
        if (kind, scope, period) in ALLOWED:
            assert api.create("/limits", **body).items() >= body.items()
            api.refused(409, "POST", "/limits", body)
        else:
            assert api.refused(400, "POST", "/limits", body)["attr"] in ("scope", "period")


@pytest.mark.parametrize(
    "change",
    [
        {"kind": "executions"},
        {"period": ""},
        {"period": "week"},
        {"scope": "project"},
        {"maximum": -1},
        {"warning_percent": 100},
    ],
)
def test_the_database_refuses_what_the_services_do(workspace, change):
    LimitFactory(workspace=workspace, period="week")
    with pytest.raises(IntegrityError), transaction.atomic():
        Limit.objects.filter(pk=LimitFactory(workspace=workspace).pk).update(**change)


def test_a_limit_cannot_point_into_another_workspace(workspace):
    limit = Limit(
        workspace=workspace, project=ProjectFactory(), kind="parallel", scope="project", maximum=1, counts_after=0
    )
    with pytest.raises(ValueError, match="not in its workspace"), editing(operator(workspace)):
        limit.save()


@pytest.mark.parametrize(
    ("scope", "subject"),
    [("model", "claude-opus"), ("project", "none"), ("project", None), ("workflow", "review"), ("workspace", "core")],
)
def test_the_subject_must_be_the_workspaces_own(api, scope, subject):
    body = {"kind": "tokens", "scope": scope, "subject": subject, "period": "day", "maximum": 5}
    assert api.refused(400, "POST", "/limits", body)["attr"] == "subject"


def test_a_name_is_made_from_the_subject_and_then_stays(api):
    limit = api.limit(5, subject="core", period="month")
    api.patch("/projects/core", name="Payments", slug="pay")
    assert api.standing(limit).items() >= {"name": "core tokens per month", "subject": "pay"}.items()


@pytest.mark.parametrize(
    "change", [{"kind": "executions"}, {"scope": "workflow"}, {"subject": "docs"}, {"period": "week"}, {"used": 1}]
)
def test_what_a_limit_counts_never_changes(api, change):
    limit = api.limit(5, subject="core")
    error = api.refused(400, "PATCH", f"/limits/{limit['id']}", {"maximum": 6} | change)
    assert (error["attr"], api.standing(limit)) == (next(iter(change)), limit)


def test_what_a_get_gave_can_be_sent_back_changed(api):
    limit = api.limit(5, subject="core")
    assert api.edit(limit, **limit | {"maximum": 6}) == limit | {"maximum": 6, "effective_maximum": 6}


def test_a_form_that_was_opened_earlier_keeps_usage(api, workspace):
    limit = api.limit(1000)
    opened = Limit.objects.get()
    api.report(api.start(), 400)
    update_limit(operator(workspace), opened.pk, maximum=2000)
    assert api.standing(limit).items() >= {"used": 400, "maximum": 2000}.items()


def test_the_status_follows_usage(api):
    limit, run = api.limit(1001, warning_percent=80), api.start()
    statuses = []
    for tokens in (800, 1, 199, 1):
        api.report(run, tokens)
        statuses.append(api.standing(limit)["status"])
    assert statuses == ["under_limit", "near_limit", "near_limit", "at_limit"]


@pytest.mark.parametrize("fields", [{"kind": "parallel"}, {"kind": "tokens", "period": "run"}])
def test_only_a_period_limit_has_a_warning(api, fields):
    body = {"scope": "project", "subject": "core", "maximum": 5, "warning_percent": 50} | fields
    assert api.refused(400, "POST", "/limits", body)["attr"] == "warning_percent"


@pytest.mark.parametrize(
    ("other", "new", "warns"),
    [
        ((100, "tokens", "core", "month"), (100, "tokens", "core", "day"), True),
        ((100, "tokens", "core", "month"), (99, "tokens", "core", "day"), False),
        ((100, "tokens", "core", "day"), (100, "tokens", "core", "week"), True),
        ((100, "tokens", "core", "day"), (100, "tokens", "core", "run"), True),
        ((100, "tokens", None, "month"), (101, "tokens", "core/review", "day"), True),
        ((100, "tokens", "core", "day"), (101, "tokens", "core/review", "day"), True),
        ((100, "tokens", "core", "day"), (100, "tokens", "core/review", "day"), False),
        ((100, "tokens", "core", "day"), (500, "tokens", "core/review", "month"), False),
        ((10, "tokens", "core", "day"), (311, "tokens", "core", "month"), True),
        ((10, "tokens", "core", "day"), (310, "tokens", "core", "month"), False),
        ((71, "tokens", "core", "week"), (10, "tokens", "core", "day"), True),
        ((10, "tokens", None, "day"), (5000, "tokens", "core/review", "month"), True),
        ((10, "tokens", "core", "run"), (5000, "tokens", "core", "month"), False),
        ((100, "tokens", "core/review", "day"), (99, "tokens", "core", "day"), True),
        ((100, "tokens", "core/review", "day"), (99, "tokens", None, "month"), True),
        ((100, "tokens", "core/review", "day"), (100, "tokens", "core", "day"), False),
        ((10, "tokens", "core/review", "day"), (5000, "tokens", "core", "month"), False),
        ((100, "tokens", "core", "day"), (500, "executions", "core/review", "day"), False),
    ],
)
def test_an_overlap_is_saved_with_a_warning_that_names_the_other(api, other, new, warns):
    api.limit(*other, name="The other")
    assert ["The other" in warning for warning in api.limit(*new)["warnings"]] == [True] * warns


def test_an_overlap_shows_its_sum_and_names_few_of_many(api):
    api.limit("10", "cost", name="Daily")
    assert api.limit("5000", "cost", period="month")["warnings"] == [
        "“Daily” allows only $10.00 per day, which is at most $310.00 in a month, so it fills before this limit does."
    ]
    for subject in ("core", "core/review"):
        for period in ("day", "week", "month"):
            api.limit(100, subject=subject, period=period)
    assert api.limit(1, period="month")["warnings"][2:] == [
        "“core tokens per month” allows 100 tokens per month, so this limit fills before it does.",
        "This limit also fills before 3 more limits under it.",
    ]


def test_a_parallel_limit_above_the_plans_warns(api, workspace):
    update_plan(operator(workspace), parallel_limit=4)
    (warning,) = api.limit(5, "parallel", "core")["warnings"]
    assert "“Standard plan” allows only 4 runs in parallel" in warning


def test_limits_are_listed_by_filter(api):
    api.workflow("docs/write")
    api.limit(0, name="W")
    api.limit(5, "parallel", "core", name="P")
    api.limit(5, subject="core/review", period="run", name="F")
    api.limit(5, subject="docs", name="D")
    expected = {
        "": "WPFD",
        "kind=tokens&period=day": "WD",
        "scope=project": "PD",
        "status=at_limit": "W",
        "search=REVIEW": "F",
        "subject=core": "P",
        "subject=core/review&include_parents=true": "WPF",
        "scope=project&subject=docs&include_parents=true": "WD",
        "subject=none&include_parents=true": "",
    }
    assert {query: "".join(each["name"] for each in api.results(f"/limits?{query}")) for query in expected} == expected
