"""Searches and lists, as people type them."""

import pytest

from apps.llm_models.models import LlmModel
from tests.console.forms import submit
from tests.console.world import text_of


@pytest.mark.parametrize("typed", ["équipe", "ÉQUIPE (ПЛАТЕЖИ", "платежи)  Équ"])
def test_a_search_takes_words_in_any_order_and_any_case(admin, api, typed):
    api.create("/projects", slug="eq", name="Équipe (Платежи)")
    projects = admin.get("/w/acme/projects/", {"search": typed}).context["page"].items
    entries = admin.get("/w/acme/audit/", {"entity": typed}).context["page"].items
    assert [each.name for each in projects] == [each.entity_name for each in entries] == ["Équipe (Платежи)"]


@pytest.mark.parametrize("typed", ["a-*\r\nb[1m]\r\n", "a-*, b[1m]", " a-*,b[1m],"])
def test_patterns_are_parted_by_lines_or_commas_on_the_page_and_in_the_admin(admin, workspace, typed):
    submit(admin, "/w/acme/models/-/new/", name="One", patterns=typed)
    on_the_page = LlmModel.objects.get(slug="one")
    assert on_the_page.matches == ["a-*", "b[1m]"]
    admin.post(
        f"/admin/llm_models/llmmodel/{on_the_page.pk}/change/", {"name": "One", "slug": "one", "matches": f"c,{typed}"}
    )
    assert LlmModel.objects.get(slug="one").matches == ["c", "a-*", "b[1m]"]


def test_saving_a_model_leaves_a_comma_in_its_pattern(admin, api):
    api.create("/models", slug="one", matches=["glob:big, fast"])
    submit(admin, "/w/acme/models/one/")
    assert LlmModel.objects.get(slug="one").matches == ["glob:big, fast"]


def test_the_audit_trail_shows_an_entrys_times_in_the_workspaces_timezone(admin, api):
    api.patch("/workspace", timezone="Asia/Tokyo")
    api.create(f"/limits/{api.limit(10)['id']}/increases", amount=1, until="2027-03-20T15:00:00Z")
    assert "2027-03-21 00:00:00 JST" in text_of(admin.get("/w/acme/audit/"))
