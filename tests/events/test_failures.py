"""What the pages say of a delivery that does not arrive, for webhooks and alerts alike."""

import pytest

from apps.events import outbound
from apps.events.models import Delivery
from tests.alerts import steps as alerts
from tests.events.receiver import Receiver, serving
from tests.events.steps import deliver, release
from tests.factories import UserFactory
from tests.people import member, signed_in


@pytest.fixture(params=["webhook", "alert"])
def failing(request, api, receiver):
    """The page of a receiver that has refused one delivery, that delivery's page, and words that were sent."""
    receiver.status, receiver.body = 500, b"<b>Cannot POST</b> /hook\0\xff"
    if request.param == "webhook":
        made = api.create("/webhooks", url=receiver.url)["id"]
        page, sent = f"/w/acme/settings/webhooks/{made}/", "&quot;type&quot;: &quot;webhook.test&quot;"
        delivery = api.create(f"/webhooks/{made}/test")
    else:
        made = alerts.add(api, receiver.url)
        page, sent = f"/w/acme/alerts/recipients/{made.rpartition('/')[2]}/", "Alerts about limits will arrive here"
        delivery = api.create(f"{made}/test")
    deliver()
    alerts.deliver()
    return page, f"{page}deliveries/{delivery['id']}/", sent


def test_it_is_under_failed_until_it_arrives(workspace, failing, receiver, clock):
    def listed():
        pages = {status: admin.get(failing[0], {"status": status}) for status in ("failed", "delivered")}
        return [status for status, page in pages.items() if page.context["page"].items]

    admin = signed_in(member(workspace))
    assert listed() == ["failed"]
    receiver.status = 200
    clock.shift(1)
    deliver()
    alerts.deliver()
    assert listed() == ["delivered"]
    assert "Cannot POST" not in signed_in(UserFactory(is_superuser=True)).get(failing[1]).text


def test_an_answer_from_the_installations_own_network_is_for_operators(workspace, failing):
    _, page, sent = failing
    seen = signed_in(member(workspace)).get(page).text
    assert (sent in seen, "Cannot POST" in seen, "only an operator" in seen) == (True, False, True)
    assert "&lt;b&gt;Cannot POST&lt;/b&gt; …\ufffd<" in signed_in(UserFactory(is_superuser=True)).get(page).text


def test_a_public_answer_is_for_those_who_may_read_the_event_in_full(api, workspace, receiver, monkeypatch):
    monkeypatch.setattr(outbound, "_is_public", lambda address: address.is_loopback)
    receiver.status, receiver.body = 422, b"Unknown ticket"
    webhook = api.create("/webhooks", url=receiver.url)
    release(api)
    deliver()
    page = f"/w/acme/settings/webhooks/{webhook['id']}/deliveries/{Delivery.objects.get().pk}/"
    assert "Unknown ticket" in signed_in(member(workspace)).get(page).text
    seen = signed_in(member(workspace, permissions=["workspace.manage", "run.read"])).get(page).text
    assert ("Unknown ticket" in seen, "core/review" in seen, "run.execute" in seen) == (False, False, True)


@pytest.mark.parametrize(
    ("body", "kept"), [(b"x" * 10**6, "x" * 1000 + "…"), ("drip", "Wait"), (b"", "")], ids=["long", "slow", "empty"]
)
def test_only_the_beginning_of_an_answer_is_read(receiver, authority, monkeypatch, body, kept):
    monkeypatch.setattr(outbound, "_BODY_SECONDS", 0.3)
    with serving(Receiver(authority.server_context())) as secure:
        secure.status, secure.body = 500, body
        status, said, _ = outbound.post(secure.url, b"{}", {})
    assert (status, said.text.rstrip(".")) == (500, kept)
