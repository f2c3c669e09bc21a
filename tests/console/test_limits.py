import pytest
from django.db import connection

from apps.counters.models import Total
from apps.projects.models import Project
from apps.workspaces.locks import locked
from apps.workspaces.services.workspaces import update_plan
from tests.console.forms import send, submit
from tests.console.world import text_of
from tests.factories import operator
from tests.people import member, signed_in

NEW = "/w/acme/limits/new/tokens/"
TWO_WINDOWS = {"rows": ["new1", "new2"], "new1__maximum": "1M", "new2__period": "month", "new2__maximum": "20M"}


def saved(api):
    return [(limit["period"], limit["maximum"]) for limit in api.results("/limits")]


def names(response):
    return [row.cap.name for row in response.context["rows"]]


def test_windows_are_created_together(admin, api):
    assert submit(admin, NEW, **TWO_WINDOWS, new1__warning_percent="80 %").status_code == 302
    assert saved(api) == [("day", 1_000_000), ("month", 20_000_000)]
    assert api.results("/limits")[0]["warning_percent"] == 80


def test_one_refused_window_creates_none_and_keeps_what_was_typed(admin, api):
    api.limit(5, period="month", name="Monthly")
    response = submit(admin, NEW, **TWO_WINDOWS)
    assert response.status_code == 409
    assert response.context["form"].rows[1].errors == {"period": ["“Monthly” already limits this. Edit it instead."]}
    assert 'value="20M"' in text_of(response)
    assert saved(api) == [("month", 5)]


def test_a_period_that_is_already_limited_is_pointed_out_before_saving(admin, api):
    api.limit(5, name="Daily")
    assert admin.get(NEW).context["form"].rows[0].chosen_period == "week"
    assert "“Daily” already covers this" in text_of(submit(admin, NEW, new1__period="day", intent="warn"))


def test_two_windows_cannot_share_a_period(admin, api):
    response = submit(admin, NEW, **TWO_WINDOWS | {"new2__period": "day"})
    assert response.context["form"].rows[1].errors == {"period": ["Another window has this period."]}
    assert saved(api) == []


@pytest.mark.parametrize(
    ("kind", "scopes"),
    [
        ("tokens", ["workspace", "project", "workflow", "model"]),
        ("executions", ["project", "workflow"]),
        ("parallel", ["project"]),
    ],
)
def test_scope_offers_what_the_kind_allows(admin, api, kind, scopes):
    url = f"/w/acme/limits/new/{kind}/"
    assert [value for value, _ in admin.get(url).context["form"].fields["scope"].choices] == scopes
    submit(admin, url, scope="project", subject="core", new1__maximum="0")
    assert [(limit["kind"], limit["subject"], limit["maximum"]) for limit in api.results("/limits")] == [
        (kind, "core", 0)
    ]


def test_only_own_models_are_offered_and_never_per_run(admin, api):
    api.create("/models", slug="opus")
    form = submit(admin, NEW, scope="model", limit_by="run", intent="reshape").context["form"]
    assert [value for value, _ in form.fields["subject"].choices] == ["", "opus"]
    assert ("limit_by" in form.fields, form.rows[0].chosen_period, form.errors) == (False, "day", {})


def test_a_limit_on_each_run(admin, api):
    assert "at around this many" in text_of(submit(admin, NEW, limit_by="run", intent="reshape"))
    submit(admin, NEW, limit_by="run", new1__maximum="500k")
    assert saved(api) == [("run", 500_000)]


def test_an_edit_that_stops_runs_says_so_first(admin, api):
    limit, run = api.limit(1000), api.start()
    api.report(run, 500)
    warning = submit(admin, f"/w/acme/limits/{limit['id']}/edit/", **{f"limit{limit['id']}__maximum": "500"})
    assert "Saving this stops 1 running run." in text_of(warning)
    assert (saved(api), api.statuses([run])) == ([("day", 1000)], ["running"])
    assert len(api.results("/audit?entity_type=usage_limit")) == 1

    assert send(admin, warning, {"confirmed": ":1"}).status_code == 302
    assert (saved(api), api.statuses([run])) == ([("day", 500)], ["stopping"])


def test_a_save_in_the_meantime_is_noticed_and_saves_no_window(admin, api):
    daily, monthly = api.limit(10), api.limit(100, period="month")
    form = admin.get(f"/w/acme/limits/{daily['id']}/edit/")
    api.edit(monthly, maximum=200)
    noticed = send(admin, form, {f"limit{daily['id']}-maximum": "20", f"limit{monthly['id']}-maximum": "300"})
    assert "Someone else changed this to “200”" in text_of(noticed)
    assert saved(api) == [("day", 10), ("month", 200)]

    send(admin, noticed)
    assert saved(api) == [("day", 20), ("month", 300)]


def test_a_window_removed_in_the_meantime_is_noticed(admin, api):
    daily, monthly = api.limit(10), api.limit(100, period="month")
    form = admin.get(f"/w/acme/limits/{daily['id']}/edit/")
    api.delete(f"/limits/{monthly['id']}")
    noticed = send(admin, form, {f"limit{daily['id']}-maximum": "20"})
    assert (noticed.status_code, saved(api)) == (409, [("day", 10)])
    send(admin, noticed)
    assert saved(api) == [("day", 20)]


def test_editing_can_add_a_window_and_keeps_the_count(admin, api):
    limit = api.limit(1000, mode="monitor", warning_percent=70)
    api.report(api.start(), 40)
    longer = submit(admin, f"/w/acme/limits/{limit['id']}/edit/", intent="add")
    send(admin, longer, {"new1-maximum": "5k"})
    assert saved(api) == [("day", 1000), ("week", 5000)]
    assert api.standing(limit) == limit | {"used": 40}


def test_statuses_filters_and_the_plan(admin, api, workspace):
    update_plan(operator(workspace), parallel_limit=9)
    api.limit(1000, name="Roomy")
    api.limit(100, period="week", warning_percent=50, name="Close")
    api.limit(1, "parallel", "core", name="Full")
    api.limit(1, subject="core/review", enabled=False, name="Off")
    api.report(api.start(), 60)

    def found(**query):
        return names(admin.get("/w/acme/limits/", query))

    assert found() == ["Roomy", "Close", "Standard plan", "Full", "Off"]
    assert [found(status=status) for status in ("near_limit", "at_limit", "not_active")] == [
        ["Close"],
        ["Full"],
        ["Off"],
    ]
    assert found(period="parallel") == found(kind="parallel") == ["Standard plan", "Full"]
    assert found(search="REVIEW") == found(scope="workflow") == ["Off"]


def test_usage_that_cannot_be_read_is_never_shown_as_zero(admin, api, workspace):
    limit = api.limit(123_456)
    api.start()
    with locked(workspace.pk) as lock:
        lock.totals_stale = True
    for path in ("limits/", f"limits/{limit['id']}/", ""):
        text = text_of(admin.get(f"/w/acme/{path}"))
        assert "Usage unavailable" in text
        assert "123,456" in text
        assert 'class="gauge"' not in text
    for path in ("runs/", "plan/", "projects/"):
        assert admin.get(f"/w/acme/{path}").status_code == 200
    api.start()  # rebuilds the totals


def test_pages_answer_when_the_totals_table_is_broken(transactional_db, admin, api):
    limit, table = api.limit(5), Total._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {table} RENAME TO broken_totals")
    try:
        for path in ("limits/", f"limits/{limit['id']}/"):
            assert "Usage unavailable" in text_of(admin.get(f"/w/acme/{path}"))
    finally:
        with connection.cursor() as cursor:
            cursor.execute(f"ALTER TABLE broken_totals RENAME TO {table}")


def test_without_the_permission_the_page_says_who_can_grant_it(admin, workspace):
    response = signed_in(member(workspace, "Members")).get("/w/acme/limits/")
    assert response.status_code == 403
    for expected in ("usageLimit.read", "admin@example.com", 'href="/w/acme/limits/"'):
        assert expected in text_of(response)


def test_a_lead_edits_workflow_limits_but_not_the_projects_own(api, workspace):
    budget = api.limit(100, subject="core")
    permissions = ["usageLimit.read", "usageLimit.edit"]
    lead = signed_in(member(workspace, permissions=permissions, projects=Project.objects.all()))
    assert lead.get(f"/w/acme/limits/{budget['id']}/edit/").status_code == 403
    assert submit(lead, NEW, scope="project", subject="core", new1__maximum="9").status_code == 400
    assert submit(lead, NEW, subject="core/review", new1__maximum="9").status_code == 302
    assert saved(api) == [("day", 100), ("day", 9)]


def test_a_limits_page_adds_up_and_lists_the_runs_it_refused(admin, api, clock):
    limit = api.limit(100, period="month")
    api.report(api.start(), 30)
    clock.shift(86400)
    api.report(api.start(), 70)
    skipped = api.start()
    context = admin.get(f"/w/acme/limits/{limit['id']}/").context
    assert [bar.value for bar in context["chart"].bars if bar.value] == [30, 70]
    newest, run = context["interventions"][0]
    assert (newest.effect, run.answer.id) == ("skipped", skipped["id"])


def test_removing_never_leads_to_another_site(admin, api):
    limit = api.limit(1)
    assert submit(admin, f"/w/acme/limits/{limit['id']}/remove/?next=//example.org/").url == "/w/acme/limits/"
    assert saved(api) == []
