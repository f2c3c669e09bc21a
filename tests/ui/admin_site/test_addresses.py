import re

from django.test import RequestFactory

from apps.workspaces.models import User
from tests.people import signed_in
from tests.ui.admin_site.sample import furnish, registered, url

TOO_LARGE = "9" * 30


def parameters(model_admin, person):
    request = RequestFactory().get("/")
    request.user = person
    yield "p"
    for each in model_admin.get_list_filter(request):
        if isinstance(each, tuple):
            yield from (each[0], f"{each[0]}__exact", f"{each[0]}__id__exact")
    yield "workspace__exact"


def test_a_number_too_large_for_the_database_finds_nothing(db):
    furnish("ours")
    person = User.objects.create_superuser("operator@example.com")
    client = signed_in(person)
    for model, model_admin in registered().items():
        assert client.get(url(model, "change", TOO_LARGE)).status_code == 404, model
        for name in parameters(model_admin, person):
            assert client.get(url(model), {name: TOO_LARGE}).status_code < 500, (model, name)


def test_every_filter_that_a_list_offers_is_allowed(db):
    for slug in ("ours", "theirs"):
        furnish(slug)
    client, tried = signed_in(User.objects.create_superuser("operator@example.com")), 0
    for model in registered():
        for name, value in dict(re.findall(r'href="\?(\w\w+)=([^&"]+)"', client.get(url(model)).text)).items():
            assert client.get(f"{url(model)}?{name}={value}").status_code == 200, (model, name)
            tried += 1
    assert tried > 40
