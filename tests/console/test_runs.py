from urllib.parse import urljoin

import pytest
from django.urls import reverse

from apps.runs.models import Run
from apps.workspaces.access import command_access
from apps.workspaces.services.workspaces import update_plan
from tests.console.forms import submit
from tests.console.world import text_of
from tests.people import member, signed_in
from tests.policies.calls import publish, refund


def ids(rows):
    return [row.answer.id for row in rows]


def test_now_shows_slots_and_places_in_line(admin, api):
    api.limit(1, "parallel", "core")
    for name in "abc":
        api.start(id=name)
    context = admin.get("/w/acme/runs/").context
    assert ids(context["running"]) == ["a"]
    assert [(row.answer.id, row.answer.queue_position) for row in context["waiting"]] == [("b", 1), ("c", 2)]
    assert [slots[1:] for slots in context["activity"].busy_projects] == [(1, 2, 1)]


def test_history_pages_both_ways_and_keeps_its_filters(admin, api):
    api.batch(*({"op": "start", "workflow": "core/review", "id": f"r{n}"} for n in range(120)))
    api.finish({"id": "r119"})
    pages = [admin.get("/w/acme/runs/-/history/?status=running").context]
    while pages[-1]["page"].next_url:
        pages.append(admin.get(pages[-1]["page"].next_url).context)
    assert [name for page in pages for name in ids(page["rows"])] == [f"r{n}" for n in range(118, -1, -1)]
    for earlier, later in ((0, 1), (1, 2)):
        assert ids(admin.get(pages[later]["page"].previous_url).context["rows"]) == ids(pages[earlier]["rows"])
    assert ids(admin.get("/w/acme/runs/-/history/?run=r7").context["rows"]) == ["r7"]


def test_a_payload_takes_more_than_run_read(admin, api, workspace):
    api.start(id="r", payload={"secret": "hunter2"})
    assert "hunter2" in text_of(admin.get("/w/acme/runs/r/"))
    text = text_of(signed_in(member(workspace, "Members")).get("/w/acme/runs/r/"))
    assert "hunter2" not in text
    assert "Stop run" not in text


def test_stopping_cancelling_and_voiding(admin, api):
    api.limit(1, "parallel", "core")
    limit, running, waiting = api.limit(1000), api.start(id="a"), api.start(id="b")
    api.report(running, 400, id="typo")
    submit(admin, "/w/acme/runs/b/stop/")
    submit(admin, "/w/acme/runs/a/stop/", message="Looping")
    submit(admin, "/w/acme/runs/a/reports/typo/void/", reason="Sent twice")
    assert api.statuses([running, waiting]) == ["stopping", "cancelled"]
    assert api.run(running)["message"] == "Stopped by admin@example.com: Looping"
    assert api.used(limit) == 0


def test_times_are_in_the_workspaces_timezone(admin, api):
    api.patch("/workspace", timezone="Asia/Tokyo")
    api.start(id="r")
    assert "Mar 17, 21:00:00" in text_of(admin.get("/w/acme/runs/r/"))


def test_runs_of_a_deleted_project_stay_readable(admin, api):
    api.report(api.start(id="r"), 5)
    assert submit(admin, "/w/acme/projects/core/delete/").status_code == 302
    for path in ("runs/r/", "runs/", "runs/-/history/?project=core"):
        assert "core/review" in text_of(admin.get(f"/w/acme/{path}"))
    assert admin.get("/w/acme/").context["month"]["tokens"] == 5


def test_a_void_shows_who_and_why(admin, api, workspace):
    run = api.start(id="a")
    api.report(run, 400, id="typo")
    api.call(run, "guess", estimate=50)
    api.finish(run)
    api.report(api.start(id="b"), 5, id="typo")
    submit(admin, "/w/acme/runs/a/reports/typo/void/", reason="Sent <twice>")
    api.post("/runs/a/usage/guess/void", reason="Never called")
    reader = signed_in(member(workspace, permissions=["run.read"]))
    text = text_of(reader.get("/w/acme/runs/a/"))
    assert all(words in text for words in ("Sent &lt;twice&gt;", "admin@example.com", "Never called", "API key test"))
    assert "twice" not in text_of(reader.get("/w/acme/runs/b/"))
    assert "voided by API key test key: “Never called”" in text_of(admin.get("/w/acme/exceptions/?category=estimated"))


def test_a_traceback_keeps_its_lines_and_indents(admin, api):
    api.finish(api.start(id="r"), "failed", message="Traceback:\n  File <job>\n    fail()")
    for page in ("/w/acme/runs/r/", f"/admin/runs/run/{Run.objects.get().pk}/change/"):
        assert ">Traceback:\n  File &lt;job&gt;\n    fail()</pre>" in text_of(admin.get(page))


@pytest.mark.parametrize("name", [".", "..", "...", "-"])
def test_an_id_of_dots_has_links_that_a_browser_can_follow(admin, api, name):
    publish(api)
    refund(api, 60_000, id=name)
    api.start(id=name)
    api.batch({"op": "usage", "run": name, "id": name, "model": "opus", "tokens": 5})
    for page, *ids in (("run", name), ("stop_run", name), ("void_report", name, name), ("decision", name)):
        link = reverse(page, args=["acme", *ids])
        assert admin.get(urljoin("http://testserver/", link)).resolver_match.url_name == page
        assert admin.get(link).status_code == 200
    in_path = reverse("run", args=["acme", name]).split("/")[-2]
    assert api.post(f"/runs/{in_path}/usage/{in_path}/void", reason="Wrong")["id"] == name
    assert api.get(f"/runs/{name}")["id"] == api.get(f"/decisions/{in_path}")["id"] == name


def test_a_waiting_run_shows_why_it_waits_now(admin, api, workspace):
    update_plan(command_access(workspace.pk, "test"), parallel_limit=1)
    api.start(id="a")
    assert api.start(id="b")["reason"] == "plan_limit"
    api.limit(1, "parallel", "core")
    context = admin.get("/w/acme/runs/b/").context
    assert context["row"].reason == "The project has no free slot"
    assert [(limit["scope"], limit["used"]) for limit in context["limits"]] == [("Workspace", "1"), ("Project", "1")]
