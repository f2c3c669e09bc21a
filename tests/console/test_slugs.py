"""A name that gives no slug of its own can still be used."""

from urllib.parse import quote

import pytest
from django.utils import timezone

from apps.workspaces.models import Workspace
from tests.console.forms import send, submit
from tests.factories import UserFactory
from tests.people import signed_in


def test_workspaces_with_non_latin_names(db):
    client = signed_in(UserFactory(is_superuser=True))
    for name, slug in [("開発", ""), ("営業", ""), ("Отдел", "otdel")]:
        assert client.post("/workspaces/", {"name": name, "slug": slug, "timezone": "UTC"}).status_code == 302
    again = client.post("/workspaces/", {"name": "営業", "timezone": "UTC"})
    assert again.context["form"].errors == {"slug": ["There is already a workspace 'workspace-2'."]}
    assert sorted(Workspace.objects.values_list("slug", flat=True)) == ["otdel", "workspace", "workspace-2"]


@pytest.mark.parametrize(
    ("page", "listed_at", "noun"),
    [
        ("projects/-/new/", "/projects", "project"),
        ("projects/core/workflows/-/new/", "/projects/core/workflows", "workflow"),
        ("models/-/new/", "/models", "model"),
        ("policies/-/new/?template=blank", "/policies", "policy"),
    ],
)
def test_other_things_with_non_latin_names(admin, api, page, listed_at, noun):
    def add(name):
        return send(admin, admin.get(f"/w/acme/{page}"), {"name": name, "actions": name}).status_code

    assert (add("開発"), add("営業")) == (302, 302)
    slugs = {each["name"]: each["slug"] for each in api.results(listed_at)}
    assert (slugs["開発"], slugs["営業"]) == (noun, f"{noun}-2")


def test_priced_models_with_non_latin_names(admin, api):
    for name in ("通义千问", "文心一言"):
        price = {"input": "1", "output": "2", "starts_on": str(timezone.localdate())}
        assert submit(admin, f"/w/acme/limits/prices/new/?name={quote(name)}", **price).status_code == 302
    slugs = {model["name"]: model["slug"] for model in api.results("/models")}
    assert (slugs["通义千问"], slugs["文心一言"]) == ("model", "model-2")
