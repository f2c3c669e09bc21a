import json
from datetime import timedelta

import pytest

from apps.alerts import delivery, services
from apps.alerts.models import Recipient
from tests.alerts.steps import add, deliver
from tests.events.steps import deliver as deliver_webhooks
from tests.people import member, signed_in


def fill(api, name="Daily"):
    """The one report passes the warning too, and people are told only that it is full."""
    limit = api.limit(10, name=name, warning_percent=90)
    api.report(api.start(), 10)
    return limit


def test_an_alert_reaches_email_slack_and_a_signed_webhook(api, mailbox, receiver):
    add(api, "Finance <finance@example.com>")
    add(api, receiver.url)
    limit = fill(api)
    for _ in range(2):
        deliver()
    assert (mailbox.subjects, mailbox.envelopes) == (["Acme: Daily is full"], [["finance@example.com"]])
    assert f"/w/acme/limits/{limit['id']}/" in mailbox.messages[0].get_content()
    assert "is at 10 of 10 tokens today" in mailbox.messages[0].get_content()
    assert json.loads(receiver.requests.pop()[2])["text"] == "Acme: Daily is full"
    assert receiver.requests == []

    webhook = api.create("/webhooks", url=receiver.url, event_types=["limit.threshold"])
    api.edit(limit, maximum=20, warning_percent=50)
    api.report(api.start(), 10)
    deliver_webhooks()
    assert [event["data"]["limit"]["maximum"] for event in receiver.verified(webhook["secret"])] == [20]


def test_users_text_stays_text(api, mailbox, receiver):
    add(api, "finance@example.com")
    add(api, receiver.url)
    fill(api, "<!channel> *é*\u2028Bcc: other@example.com")
    api.patch("/workspace", name="=?utf-8?q?a=0Ab?=")
    deliver()
    assert mailbox.subjects == ["= ?utf-8?q?a=0Ab?=: <!channel> *é* Bcc: other@example.com is full"]
    assert (mailbox.envelopes, mailbox.messages[0]["Bcc"]) == ([["finance@example.com"]], None)
    body = json.loads(receiver.requests[0][2])
    words, link = (block["text"] for block in body["blocks"])
    assert (words["type"], body["mrkdwn"], "<" in words["text"] + body["text"]) == ("plain_text", False, False)
    assert "&lt;!channel&gt; *é*" in words["text"]
    assert "channel" not in link["text"]


def test_a_refusal_is_logged_and_retried(api, mailbox, receiver, clock):
    email, slack = add(api, "finance@example.com"), add(api, receiver.url)
    mailbox.refusals, receiver.statuses = ["451 Try later"], [404]
    fill(api)
    deliver()
    assert (mailbox.messages, api.results(f"{email}/deliveries")[0]["status"]) == ([], "pending")
    clock.shift(timedelta(seconds=1))
    deliver()
    logs = [api.results(f"{each}/deliveries")[0] for each in (email, slack)]
    assert [[attempt["status_code"] for attempt in each["log"]] for each in logs] == [[451, 250], [404, 204]]
    api.refused(409, "POST", f"{email}/deliveries/{logs[0]['id']}/retry")
    assert len(mailbox.messages) == 1


def test_without_a_mail_server_everyone_is_told_and_nothing_is_lost(api, workspace, mailbox, settings, clock):
    settings.EMAIL_IS_SET_UP = False
    recipient = add(api, "finance@example.com")
    fill(api)
    for _ in range(11):
        deliver()
        clock.shift(timedelta(days=1))
    (waiting,) = api.results(f"{recipient}/deliveries")
    assert waiting["status"] == "failed"
    assert "RUNCAP_EMAIL_URL" in waiting["log"][0]["error"] == api.get(recipient)["problem"]
    admin = signed_in(member(workspace))
    for page in ("", "recipients/", "recipients/new/", f"recipients/{api.get(recipient)['id']}/"):
        assert "Email is not set up, so" in admin.get(f"/w/acme/alerts/{page}").text

    settings.EMAIL_IS_SET_UP = True
    api.post(f"{recipient}/deliveries/{waiting['id']}/retry")
    deliver()
    assert mailbox.subjects == ["Acme: Daily is full"]


def test_a_slack_url_is_never_shown_or_recorded_and_passes_the_guard(api, workspace, receiver, settings):
    recipient = add(api, f"{receiver.url}/T0/SECRET")
    id = api.patch(recipient, name="#costs")["id"]
    admin = signed_in(member(workspace))
    shown = [api.get(recipient), api.results("/audit"), list(Recipient.history.values())]
    shown += [
        admin.get(url).text for url in (f"/w/acme/alerts/recipients/{id}/", f"/admin/alerts/recipient/{id}/change/")
    ]
    assert all("#costs" in str(each) and "SECRET" not in str(each) for each in shown)

    settings.WEBHOOK_ALLOWED_NETWORKS = []
    assert (
        api.refused(400, "POST", "/alert-recipients", {"channel": "slack", "address": receiver.url})["attr"]
        == "address"
    )
    api.create(f"{recipient}/test")
    deliver()
    assert "not a public address" in api.results(f"{recipient}/deliveries")[0]["log"][0]["error"]
    assert receiver.connections == 0
    api.delete(recipient)
    assert (Recipient.objects.get().address, delivery.recipients_with_work()) == ("", [])


@pytest.mark.parametrize("address", ["finance", "a@example.com, b@example.com", "a@example.com\nBcc: b@example.com"])
def test_a_recipient_is_one_address(api, address):
    assert api.refused(400, "POST", "/alert-recipients", {"channel": "email", "address": address})["attr"] == "address"


def test_no_address_is_flooded(api, monkeypatch, clock):
    monkeypatch.setattr(services, "MOST_TESTS_IN_AN_HOUR", 1)
    recipient = add(api, "finance@example.com")
    api.refused(409, "POST", "/alert-recipients", {"channel": "email", "address": " Finance@Example.com"})
    api.create(f"{recipient}/test")
    api.refused(409, "POST", f"{recipient}/test")
    clock.shift(timedelta(hours=1))
    api.create(f"{recipient}/test")
