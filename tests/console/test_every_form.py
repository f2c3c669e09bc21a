"""What every form promises when it is sent twice, or when someone else got there first."""

import pytest
from django.apps import apps
from django.db import transaction

from apps.runs.models import LedgerEntry
from apps.ui.form_views import ConfirmPage
from apps.workspaces.models import Role
from tests.console.every_form import EDIT_FORMS, EDITS, FORMS, TYPED, filled_in, url_of
from tests.console.forms import forms_in, send, submit
from tests.console.world import all_routes, fill, text_of
from tests.people import member, signed_in

# Their form is for a state that the sample is not in, or for someone else.
NOT_OFFERED = {"end_increase"}


@pytest.fixture
def world(workspace):
    return fill(workspace, "ours")


def stored():
    models = [model for model in apps.get_models() if model._meta.app_label not in ("ui", "sessions", "contenttypes")]
    return {model._meta.label: model._base_manager.count() for model in models}


def each_alone(names):
    """One sample serves them all, since each one's changes are rolled back."""
    for name in names:
        with transaction.atomic():
            yield name
            transaction.set_rollback(True)


def shown(response):
    values = forms_in(response)[0][1]
    return {name: value for name, value in values.items() if name not in ("csrfmiddlewaretoken", "shown_values")}


def test_a_form_that_is_sent_twice_is_done_once(admin, world):
    for name in each_alone(sorted(FORMS.keys() - NOT_OFFERED)):
        page, typed = admin.get(url_of(name, world)), filled_in(TYPED.get(name, {}), world)
        first = send(admin, page, typed)
        assert first.status_code in (200, 302), (name, first.context and first.context["form"].errors)
        after_one = stored()
        second = send(admin, page, typed)
        assert (second.status_code, stored()) == (302, after_one), name
        assert "had already been sent" in text_of(admin.get("/w/acme/runs/")), name


def test_a_form_that_was_refused_can_be_sent_again(admin, world):
    page = admin.get(url_of("add_increase", world))
    assert [send(admin, page, {"amount": amount}).status_code for amount in ("lots", "5")] == [400, 302]


def test_a_stale_form_saves_only_what_was_changed_in_it(admin, workspace, world):
    assert EDIT_FORMS.keys() == EDITS.keys()
    other = signed_in(member(workspace))
    for name in each_alone(EDITS):
        url, (mine, theirs) = url_of(name, world), (filled_in(each, world) for each in EDITS[name])
        opened = admin.get(url)
        assert send(other, other.get(url), theirs).status_code == 302, name
        expected = shown(other.get(url)) | {field: [value] for field, value in mine.items()}
        assert send(admin, opened, mine).status_code == 302, name
        assert shown(admin.get(url)) == expected, name


def test_a_real_clash_is_shown_and_saving_again_settles_it(admin, workspace, world):
    other = signed_in(member(workspace))
    for name in each_alone(EDITS):
        url, mine = url_of(name, world), filled_in(EDITS[name][0], world)
        ((field, value),) = mine.items()
        opened = admin.get(url)
        send(other, other.get(url), {field: "41"})
        clash = send(admin, opened, mine)
        assert "Someone else changed this to “" in text_of(clash), name
        assert "41" in shown(other.get(url))[field][0], name
        assert send(admin, clash).status_code == 302, name
        assert shown(other.get(url))[field] == [value], name


def test_boxes_that_two_people_ticked_are_merged(admin, workspace, world):
    url, other = url_of("edit_role", world), signed_in(member(workspace))
    opened = admin.get(url)
    submit(other, url, permissions=["audit.read"])
    send(admin, opened, {"permissions": ["run.read", "run.manage"]})
    assert sorted(Role.objects.get(pk=world["role_id"]).permissions) == ["audit.read", "run.manage"]


def test_two_windows_of_one_subject_are_edited_apart(admin, api):
    day, month = api.limit(100), api.limit(1000, period="month")
    opened = admin.get(f"/w/acme/limits/{day['id']}/edit/")
    api.edit(month, maximum=2000)
    assert send(admin, opened, {f"limit{day['id']}-maximum": "150"}).status_code == 302
    assert [api.standing(limit)["maximum"] for limit in (day, month)] == [150, 2000]


def test_every_confirmation_names_its_object(admin, world):
    confirmations = {
        name for _, name, _, view in all_routes() if issubclass(getattr(view, "view_class", int), ConfirmPage)
    }
    for name in confirmations:
        context = admin.get(url_of(name, world)).context
        assert "ours" in f"{context['title']} {context['description']}", name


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
