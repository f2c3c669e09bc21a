"""A save that takes names from a limit, or prices a whole family, says so."""

import pytest

from apps.llm_models.models import LlmModel
from apps.prices.models import Price
from tests.console.forms import send, submit
from tests.people import member, signed_in
from tests.ui.admin_site.sample import url

TAKEN = "This takes “claude-opus-4-6” from Opus, whose limits will no longer count that usage."
RATES = {"input": "1", "output": "2"}


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace))


@pytest.fixture
def opus(api):
    api.create("/models", slug="opus", name="Opus", matches=["claude-opus-*", "exactly"])
    return api.limit(100, scope="model", subject="opus")


@pytest.mark.parametrize(
    ("fields", "taken"),
    [
        ({"matches": ["claude-opus-4-6"]}, "claude-opus-4-6"),
        ({"slug": "claude-opus-4-6"}, "claude-opus-4-6"),
        ({"name": "claude-opus-4.6"}, "claude-opus-4.6"),
        ({"matches": ["claude-opus-4*"]}, "claude-opus-4*"),
        ({"matches": ["*-with-a-long-ending"]}, "claude-opus-*-with-a-long-ending"),
        ({"matches": ["*exactly*"]}, "exactly"),
        ({"matches": ["*[1m]"]}, "claude-opus-*[1m]"),
        ({"matches": ["ex*[1m]"]}, "exactly[1m]"),
        ({"matches": ["glob:claude-opus-[45]"]}, "claude-opus-4"),
        ({"matches": ["claude-*"]}, None),  # the longer pattern keeps its names
        ({"matches": ["claude-sonnet-4-6"]}, None),
    ],
)
def test_the_api_names_what_is_taken_from_a_limit(api, opus, fields, taken):
    warnings = api.create("/models", **{"slug": "new"} | fields)["warnings"]
    assert warnings == ([TAKEN.replace("claude-opus-4-6", taken)] if taken else [])


def test_only_a_change_that_takes_names_from_a_limit_warns(api, opus):
    api.create("/models", slug="new")
    assert api.patch("/models/new", matches=["claude-opus-4-6"])["warnings"] == [TAKEN]
    assert api.patch("/models/new", name="Renamed")["warnings"] == api.get("/models/new")["warnings"] == []
    api.delete(f"/limits/{opus['id']}")
    assert api.patch("/models/new", matches=["claude-opus-4-7"])["warnings"] == []


def test_brackets_that_look_like_a_choice_are_pointed_out(api):
    (warning,) = api.create("/models", slug="new", matches=["gpt-[45]*", "claude-opus-5[1m]"])["warnings"]
    assert "write “glob:gpt-[45]*”" in warning


def test_a_dry_run_warns(api, opus):
    document = {"models": [{"slug": "new", "matches": ["claude-opus-4-6"]}, {"slug": "other"}]}
    changes = api.expect(200, "PUT", "/config?dry_run=true", document)["changes"]
    assert [change["warnings"] for change in changes] == [[TAKEN], []]
    pruning = api.expect(200, "PUT", "/config?dry_run=true&prune=true", document)["changes"]
    assert not any(change["warnings"] for change in pruning)  # the limit goes too


def test_the_page_asks_first_and_again_if_the_form_changes(client, opus):
    asked = submit(client, "/w/acme/models/-/new/", name="New", patterns="claude-opus-4-6")
    assert (asked.status_code, TAKEN in asked.text) == (409, True)
    confirmed = {"confirmed": asked.context["form"].confirmation}
    assert send(client, asked).status_code == 409
    assert send(client, asked, confirmed | {"patterns": "claude-opus-4-7"}).status_code == 409
    assert not LlmModel.objects.filter(slug="new").exists()
    assert send(client, asked, confirmed).status_code == 302
    assert submit(client, "/w/acme/models/new/", patterns="claude-opus-4-7").status_code == 409
    assert LlmModel.objects.get(slug="new").matches == ["claude-opus-4-6"]


def confirm_in_the_admin(client, address, form, warning, is_saved):
    asked = client.post(address, form)
    confirmation = asked.context["adminform"].form.confirmation
    assert (warning in asked.text, f'value="{confirmation}:0"' in asked.text, is_saved()) == (True, True, False)
    assert (client.post(address, form | {"confirmed": confirmation}).status_code, is_saved()) == (302, True)


def test_the_admin_asks_first(api, workspace, client, opus):
    form = {"workspace": workspace.pk, "name": "New", "slug": "new", "matches": "claude-opus-4-6"}
    confirm_in_the_admin(client, url(LlmModel, "add"), form, TAKEN, LlmModel.objects.filter(slug="new").exists)
    confirm_in_the_admin(
        client,
        url(LlmModel, "change", LlmModel.objects.get(slug="new").pk),
        form | {"matches": "claude-opus-4-7"},
        "claude-opus-4-7” from Opus",
        lambda: api.get("/models/new")["matches"] == ["claude-opus-4-7"],
    )
    form = {"workspace": workspace.pk, "llm_model": LlmModel.objects.get(slug="gpt").pk, "starts_on": "2027-03-01"}
    confirm_in_the_admin(client, url(Price, "add"), form | RATES, "GPT is a whole family", Price.objects.exists)


def test_a_price_for_a_whole_family_warns(api):
    api.create("/models", slug="several", matches=["gpt-4o*"])
    api.create("/models", slug="one", matches=["claude-opus-4-6*"])
    api.create("/models", slug="hosted", matches=["my-llama-*"])
    warned = {
        slug: bool(api.create("/prices", model=slug, **RATES)["warnings"])
        for slug in ("gpt", "several", "one", "hosted")
    }
    assert warned == {"gpt": True, "several": True, "one": False, "hosted": False}
    (warning,) = api.patch("/models/one", matches=["claude-opus-4-6*", "claude-haiku-4-5"])["warnings"]
    assert warning == "Your price for one will also replace the list price of “claude-haiku-4-5”."


def test_the_price_page_asks_first(client):
    asked = submit(client, "/w/acme/limits/prices/new/", model="gpt", **RATES)
    assert (asked.status_code, "GPT is a whole family" in asked.text, Price.objects.exists()) == (409, True, False)
    assert send(client, asked, {"confirmed": asked.context["form"].confirmation}).status_code == 302
    assert Price.objects.exists()
