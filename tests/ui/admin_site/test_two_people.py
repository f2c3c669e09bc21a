"""The admin's forms, when they are stale, sent twice, or would stop runs."""

import pytest

from apps.workspaces.models import ApiKey, Role
from tests.console.forms import send, submit
from tests.console.world import fill, text_of
from tests.people import member, signed_in
from tests.ui.admin_site.sample import registered, url


@pytest.fixture
def admin(workspace):
    return signed_in(member(workspace))


def test_a_stale_form_keeps_anothers_change(admin, api, workspace):
    opened = admin.get(f"/admin/workspaces/workspace/{workspace.pk}/change/")
    api.patch("/workspace", on_check_failure="refuse")
    assert send(admin, opened, {"name": "Renamed"}).status_code == 302
    assert api.get("/workspace").items() >= {"name": "Renamed", "on_check_failure": "refuse"}.items()


def test_a_clash_is_shown_once(admin, api):
    limit = api.limit("100", "cost")
    opened = admin.get(f"/admin/limits/limit/{limit['id']}/change/")
    api.edit(limit, maximum="250")
    clash = send(admin, opened, {"maximum": "300"})
    assert ("changed this to “$250.00”" in text_of(clash), api.standing(limit)["maximum"]) == (True, "250.00")
    assert (send(admin, clash).status_code, api.standing(limit)["maximum"]) == (302, "300.00")


def test_reloading_a_new_keys_page_makes_no_second_key(admin, workspace):
    opened, typed = (
        admin.get("/admin/workspaces/apikey/add/"),
        {"name": "CI", "role": Role.objects.get(name="Services").pk},
    )
    assert [send(admin, opened, typed).status_code for _ in range(2)] == [200, 302]
    assert ApiKey.objects.filter(name="CI").count() == 1


def test_lowering_a_limit_asks_before_it_stops_runs(admin, api):
    limit, run = api.limit(1000), api.start()
    api.report(run, 500)
    asked = submit(admin, f"/admin/limits/limit/{limit['id']}/change/", maximum="100")
    assert ("stops 1 running run" in text_of(asked), api.run(run)["status"]) == (True, "running")
    assert "Please correct" not in text_of(asked)
    send(admin, asked, {"confirmed": ":1"})
    assert api.run(run)["status"] == "stopping"


def test_so_does_an_action(admin, api):
    limit, run = api.limit(100, enabled=False), api.start()
    api.report(run, 500)
    asked = admin.post("/admin/limits/limit/", {"action": "turn_on", "_selected_action": limit["id"], "index": 0})
    assert ("Save and stop 1 run" in text_of(asked), api.run(run)["status"]) == (True, "running")
    send(admin, asked, {"confirmed": ":1"})
    assert api.run(run)["status"] == "stopping"


def test_every_form_with_a_name_is_saved_once_and_keeps_anothers_rename(admin, workspace):
    fill(workspace, "ours")
    walked = 0
    for model, model_admin in registered().items():
        if "name" not in getattr(model_admin, "editable_fields", ()):
            continue
        row = model.objects.filter(name__startswith="ours").order_by("pk").first()
        opened = row and admin.get(url(model, "change", row.pk))
        if not opened or not opened.context.get("has_change_permission"):
            continue
        model.objects.filter(pk=row.pk).update(name="Theirs")
        assert [send(admin, opened).status_code for _ in range(2)] == [302, 302], model
        assert model.objects.get(pk=row.pk).name == "Theirs", model
        assert "had already been sent" in text_of(admin.get("/admin/")), model
        walked += 1
    assert walked >= 7


def test_delete_asks_again_if_the_row_has_changed(admin, api):
    limit = api.limit(1000)
    address = f"/admin/limits/limit/{limit['id']}/delete/"
    opened = admin.get(address)
    api.edit(limit, maximum=5)
    send(admin, opened)
    assert len(api.results("/limits?kind=tokens")) == 1
    submit(admin, address)
    assert api.results("/limits?kind=tokens") == []
