"""Pages say which limit they mean, and what it does."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from apps.projects.models import Project
from apps.workspaces.permissions import Permission
from tests.console.forms import submit
from tests.console.world import text_of
from tests.factories import UserFactory
from tests.people import member, signed_in

NEW = "/w/acme/limits/new/tokens/"


def words(response):
    return " ".join(strip_tags(text_of(response)).split())


def increase(api, limit, amount, days):
    until = timezone.now() + timedelta(days=days)
    return api.create(f"/limits/{limit['id']}/increases", amount=amount, until=until.isoformat())


@pytest.fixture
def namesake(api):
    """The limit of the second of two workflows called Review, in a project whose name is not its slug."""
    api.workflow("emea/review", name="Review")
    api.patch("/projects/emea", name="Customer Success")
    api.patch("/projects/core/workflows/review", name="Review")
    api.limit(10, subject="core/review")
    return api.limit(10, subject="emea/review")


def test_limits_of_workflows_with_one_name_are_told_apart(admin, api, namesake):
    pk, added = namesake["id"], increase(api, namesake, 5, days=1)
    superuser = signed_in(UserFactory(is_superuser=True))
    submit(admin, "/w/acme/alerts/thresholds/new/", percent="50", limit=str(pk))
    pages = [f"limits/{pk}/{page}/" for page in ("remove", "increase", "request")]
    pages += [
        "limits/increases/",
        f"limits/increases/{added['id']}/end/",
        "alerts/thresholds/",
        "alerts/thresholds/new/",
    ]
    admin_pages = ["limits/increase/", f"limits/limit/{pk}/delete/", "alerts/threshold/"]
    admin_pages += ["autocomplete/?app_label=limits&model_name=increase&field_name=limit&term=success"]
    for client, prefix, urls in ((admin, "/w/acme/", pages), (superuser, "/admin/", admin_pages)):
        for url in urls:
            assert "Review tokens per day (emea/review)" in text_of(client.get(prefix + url)), url
    assert "Workflow Review (emea/review)" in words(admin.get(f"/w/acme/limits/{pk}/edit/"))
    found = words(superuser.get("/admin/limits/limit/?q=success"))
    assert ("(emea/review)" in found, "(core/review)" in found) == (True, False)
    assert [row.cap.id for row in admin.get("/w/acme/limits/?search=success").context["rows"]] == [pk]


def test_a_default_name_is_shown_with_its_subjects_new_name(admin, api, namesake):
    api.limit(99, subject="emea/review", period="week", name="Team tokens per week")
    for name in ("Audit", "Triage"):
        api.patch("/projects/emea/workflows/review", name=name)
    rows = admin.get("/w/acme/limits/?search=triage").context["rows"]
    assert [row.cap.shown_name for row in rows] == ["Triage tokens per day", "Team tokens per week"]
    assert "Review tokens" not in words(admin.get("/w/acme/limits/?search=triage"))
    assert api.standing(namesake)["name"] == "Review tokens per day"


def test_each_increase_lapses_on_its_own_date(admin, api):
    limit = api.limit(1000)
    increase(api, limit, 300, days=5), increase(api, limit, 200, days=2)
    for page in ("", "edit/"):
        text = words(admin.get(f"/w/acme/limits/{limit['id']}/{page}"))
        assert re.findall(r"(\d+) until (\w+ \d+)", text) == [("200", "Mar 19"), ("300", "Mar 22")]


def test_the_form_promises_only_what_the_limit_does(admin, api):
    api.workflow("core/watchdog", supervisor=True)
    assert "new runs are skipped and running ones are stopped. It counts from the moment" in words(admin.get(NEW))
    for_model = words(submit(admin, NEW, scope="model", intent="reshape"))
    assert "New runs still start" in for_model
    assert "skipped" not in for_model
    for_supervisor = words(admin.get(f"{NEW}?scope=workflow&subject=core/watchdog"))
    assert "never enforced" in for_supervisor
    assert "When it is full" not in for_supervisor


def test_a_supervisors_limit_says_that_it_is_not_enforced(admin, api):
    api.workflow("core/watchdog", supervisor=True)
    limit = api.limit(5, subject="core/watchdog")
    assert "never enforced" in words(admin.get(f"/w/acme/limits/{limit['id']}/"))
    listed = words(admin.get("/w/acme/limits/"))
    assert ("Not enforced" in listed, "No forecast" in listed) == (True, False)


def test_a_limit_says_when_it_missed_the_start_of_its_window(admin, api, clock):
    url = f"/w/acme/limits/{api.limit(5)['id']}/"
    assert "Counted from its creation" in words(admin.get(url))
    clock.shift(timedelta(days=1))
    assert "Counted from its creation" not in words(admin.get(url))


def test_the_overview_puts_budgets_first_and_says_what_it_leaves_out(admin, api):
    api.limit(1, "parallel", "core", name="Slots")
    api.limit(10, subject="core", warning_percent=50, name="Budget")
    api.report(api.start(), 6)
    assert [row.cap.name for row in admin.get("/w/acme/").context["attention"]] == ["Budget", "Slots"]
    for kind in ("tokens", "cost", "executions"):
        for period in ("day", "week", "month"):
            api.limit(0, kind, "core/review", period)
    assert "The 10 most urgent of 11." in words(admin.get("/w/acme/"))


@pytest.mark.parametrize("on_project", [False, True])
def test_the_sidebar_offers_only_pages_that_open(workspace, admin, api, on_project):
    projects = list(Project.objects.all()) if on_project else []
    refused = []
    for permission in Permission:
        client = signed_in(member(workspace, permissions=[permission], projects=projects))
        for link in client.get("/w/acme/").context["sidebar"]():
            response = client.get(link.url)
            if response.status_code != 200 and link.label == "Limits":
                assert "can grant it: admin@example.com" in words(response)
            elif response.status_code != 200:
                refused.append((permission.value, link.label))
    assert refused == []
