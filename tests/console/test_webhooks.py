import re

import pytest

from apps.events.models import Delivery, Event, Webhook
from tests.api import Api
from tests.events.steps import deliver, release
from tests.factories import WorkspaceFactory
from tests.people import member, signed_in

PAGES = "/w/acme/settings/webhooks/"


@pytest.fixture
def sent(api, receiver):
    webhook = api.create("/webhooks", url=receiver.url, name="<b>Dispatcher</b>")
    release(api, payload="private")
    deliver()
    page = f"{PAGES}{webhook['id']}/"
    rest = ("edit/", "secret/", "remove/", f"deliveries/{Delivery.objects.get().pk}/")
    return [page, *(page + end for end in rest)]


def admin_pages():
    lists = {f"/admin/events/{model._meta.model_name}/": model for model in (Webhook, Event, Delivery)}
    return [*lists, *(f"{path}{model.objects.get().pk}/change/" for path, model in lists.items())]


def test_no_page_shows_the_secret_or_a_payload_and_names_stay_text(workspace, sent):
    browser, secret = signed_in(member(workspace)), Webhook.objects.get().secret
    for path in (PAGES, *sent, *admin_pages()):
        response = browser.get(path)
        assert response.status_code == 200, path
        assert [text for text in (secret, "private", "<b>Dispatcher") if text in response.text] == [], path


def test_the_pages_are_for_those_who_manage_this_workspace(workspace, sent):
    reader, outsider = signed_in(member(workspace, "Auditors")), WorkspaceFactory(slug="other")
    Api.of(outsider)
    stranger = signed_in(member(outsider))
    for path in (PAGES, f"{PAGES}new/", *sent):
        assert reader.get(path).status_code == 403
    for path in sent:
        assert reader.post(path).status_code == 403
        assert stranger.post(path.replace("acme", "other")).status_code == 404
    assert [stranger.get(path).status_code for path in admin_pages()[3:]] == [404] * 3


def test_a_refusal_is_shown_beside_its_field(workspace, receiver):
    manager = signed_in(member(workspace, permissions=["workspace.manage", "run.read"]))
    response = manager.post(f"{PAGES}new/", {"url": receiver.url, "event_types": ["run.released"]})
    assert "run.execute" in response.context["form"].errors["event_types"][0]
    assert not Webhook.objects.exists()


def test_the_admin_adds_and_edits_through_the_services(api, workspace, receiver):
    browser = signed_in(member(workspace))
    fields = {"name": "Dispatcher", "url": receiver.url, "event_types": ["run.skipped"], "enabled": "on"}
    added = browser.post("/admin/events/webhook/add/", {"workspace": workspace.pk, **fields})
    webhook = Webhook.objects.get()
    assert re.findall(r"whsec_[\w+/=]+", added.text)[0] == webhook.secret
    browser.post(f"/admin/events/webhook/{webhook.pk}/change/", fields | {"event_types": ["run.expired"]})
    newest = api.results("/audit?entity_type=webhook")[0]
    assert (newest["via"], newest["after"]["event_types"]) == ("admin", ["run.expired"])
