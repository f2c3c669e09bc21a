"""Particular forms when they are sent twice, or when someone else got there first.

tests/browser/test_every_form.py has what all forms promise.
"""

from apps.runs.models import LedgerEntry
from apps.workspaces.models import Role
from tests.console.forms import forms_in, send, submit
from tests.console.world import text_of
from tests.factories import RoleFactory
from tests.people import member, signed_in


def test_a_form_that_was_refused_can_be_sent_again(admin, api):
    page = admin.get(f"/w/acme/limits/{api.limit(100)['id']}/increase/")
    assert [send(admin, page, {"amount": amount}).status_code for amount in ("lots", "5")] == [400, 302]


def test_boxes_that_two_people_ticked_are_merged(admin, workspace):
    role = RoleFactory(workspace=workspace, permissions=["run.read"])
    url, other = f"/w/acme/security/roles/{role.pk}/", signed_in(member(workspace))
    opened = admin.get(url)
    submit(other, url, permissions=["audit.read"])
    send(admin, opened, {"permissions": ["run.read", "run.manage"]})
    assert sorted(Role.objects.get(pk=role.pk).permissions) == ["audit.read", "run.manage"]


def test_two_windows_of_one_subject_are_edited_apart(admin, api):
    day, month = api.limit(100), api.limit(1000, period="month")
    opened = admin.get(f"/w/acme/limits/{day['id']}/edit/")
    api.edit(month, maximum=2000)
    assert send(admin, opened, {f"limit{day['id']}-maximum": "150"}).status_code == 302
    assert [api.standing(limit)["maximum"] for limit in (day, month)] == [150, 2000]


def test_cancel_does_not_stop_a_run_that_has_started_meanwhile(admin, api):
    api.limit(1, "parallel", "core")
    first, waiting = api.start(), api.start()
    opened = admin.get(f"/w/acme/runs/{waiting['id']}/stop/")
    api.finish(first)
    again = send(admin, opened)
    assert (again.status_code, api.run(waiting)["status"]) == (409, "running")
    assert "Stop this run?" in text_of(again)
    api.finish(waiting)
    assert "is already Completed" in text_of(send(admin, again))


def test_withdraw_does_not_end_an_increase_that_was_granted_meanwhile(admin, api):
    limit = api.limit(100)
    submit(admin, f"/w/acme/limits/{limit['id']}/request/", amount="50", reason="A launch")
    (increase,) = api.results("/increases")
    opened = admin.get(f"/w/acme/limits/increases/{increase['id']}/end/")
    api.post(f"/increases/{increase['id']}/approval", approve=True)
    assert (send(admin, opened).status_code, api.standing(limit)["effective_maximum"]) == (409, 150)


def test_void_does_not_take_back_the_report_that_replaced_an_estimate(admin, api):
    run = api.start()
    api.report(run, 5000, "c", estimated=True)
    opened = admin.get(f"/w/acme/runs/{run['id']}/reports/c/void/")
    api.report(run, 1300, "c")
    again = send(admin, opened, {"reason": "Too high"})
    assert "1,300 tokens" in text_of(again)
    assert not LedgerEntry.objects.filter(kind="void").exists()
    assert text_of(admin.get(f"/w/acme/runs/{run['id']}/")).count("/void/") == 1


def test_more_runs_are_not_stopped_than_were_confirmed(admin, api):
    limit, runs = api.limit(1000), [api.start()]
    api.report(runs[0], 500)
    asked = submit(admin, f"/w/acme/limits/{limit['id']}/edit/", **{f"limit{limit['id']}__maximum": "100"})
    assert "Save and stop 1 run<" in text_of(asked)
    runs += [api.start() for _ in range(3)]
    asked = send(admin, asked, {"confirmed": ":1"})
    assert ("Save and stop 4 runs" in text_of(asked), api.statuses(runs)) == (True, ["running"] * 4)
    send(admin, asked, {"confirmed": ":4"})
    assert api.statuses(runs) == ["stopping"] * 4


def test_a_new_calendar_that_fills_a_limit_asks_first(admin, api, clock):
    api.limit(1000)
    run = api.start(lease_seconds=86_400)
    api.report(run, 600)
    clock.shift(13 * 3600)  # to 01:00 UTC, which is still the same day in New York
    api.report(run, 600)
    asked = submit(admin, "/w/acme/settings/", timezone="America/New_York")
    assert ("Save and stop 1 run" in text_of(asked), api.get("/workspace")["timezone"]) == (True, "UTC")


def test_filling_a_models_limit_asks_about_the_runs_that_use_it(admin, api):
    api.create("/models", slug="opus")
    limit, using, _ = api.limit(1000, subject="opus", scope="model"), api.start(), api.start()
    api.report(using, 500)
    asked = submit(admin, f"/w/acme/limits/{limit['id']}/edit/", **{f"limit{limit['id']}__maximum": "100"})
    assert "Save and stop 1 run<" in text_of(asked)


def test_deleting_a_model_says_which_requests_go_with_it(admin, api):
    api.create("/models", slug="opus")
    limit = api.limit(1000, subject="opus", scope="model")
    api.create(f"/limits/{limit['id']}/increase-requests", amount=5, until="2027-03-18", reason="A launch")
    assert "1 request for an increase is waiting" in text_of(admin.get("/w/acme/models/opus/delete/"))


def test_void_names_every_model_that_it_takes_back(admin, api):
    run, advisor = api.start(), {"type": "advisor_message", "model": "big", "input_tokens": 9000}
    usage = {"input_tokens": 10, "iterations": [advisor]}
    api.post(f"/runs/{run['id']}/usage", id="c", model="small", format="anthropic", usage=usage)
    assert "of small; 9,000 tokens" in text_of(admin.get(f"/w/acme/runs/{run['id']}/reports/c/void/"))


def test_a_correction_after_a_lost_answer_is_not_passed_off_as_saved(admin, api):
    limit = api.limit(1000)
    ((action, values),) = forms_in(admin.get(f"/w/acme/limits/{limit['id']}/increase/"))
    answers = [admin.post(action, values | {"amount": n}, headers={"HX-Request": "true"}) for n in ("90", "50")]
    assert ([each.status_code for each in answers], api.standing(limit)["effective_maximum"]) == ([204, 409], 1090)
    assert "These were not" in text_of(answers[1])


def test_deleting_a_project_asks_again_once_runs_wait_in_it(admin, api):
    api.limit(0, "parallel", "core")
    opened, run = admin.get("/w/acme/projects/core/delete/"), api.start()
    assert (send(admin, opened).status_code, api.run(run)["status"]) == (409, "on_hold")
