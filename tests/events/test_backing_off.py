"""Receivers that answer 410 or Retry-After, for webhooks and Slack alike."""

import pytest

from tests.alerts import steps as alerts
from tests.events.steps import deliver, log, skip


@pytest.fixture(params=["webhook", "slack"])
def path(request, api, receiver):
    """Of a receiver that has two deliveries waiting."""
    if request.param == "webhook":
        path = f"/webhooks/{api.create('/webhooks', url=receiver.url)['id']}"
    else:
        path = alerts.add(api, receiver.url)
    for _ in range(2):
        api.create(f"{path}/test")
    return path


def requests_after_delivering(receiver):
    deliver()
    alerts.deliver()
    return len(receiver.requests)


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [(429, "120", 120), (503, "Wed, 17 Mar 2027 12:10:00 GMT", 600), (500, "9" * 5000, 86_400)],
    ids=["seconds", "date", "too long"],
)
def test_retry_after_pauses_every_delivery(api, path, receiver, clock, status, header, seconds):
    receiver.statuses, receiver.headers = [status], {"Retry-After": header}
    assert requests_after_delivering(receiver) == 1
    clock.shift(seconds - 1)
    assert requests_after_delivering(receiver) == 1
    clock.shift(1)
    assert requests_after_delivering(receiver) == 3
    assert {each["status"] for each in api.results(f"{path}/deliveries")} == {"delivered"}


def test_a_retry_after_that_makes_no_sense_changes_nothing(path, receiver, clock):
    receiver.status = 429
    for sent, header in enumerate(["soon", "-5", "²", "Sun, 06 Nov 1994 08:49:37 GMT", "0"], 1):
        receiver.headers = {"Retry-After": header}
        assert requests_after_delivering(receiver) == sent
        clock.shift(5)


def test_a_person_can_end_the_pause(api, path, receiver):
    receiver.statuses, receiver.headers = [429, 429], {"Retry-After": "3600"}
    assert requests_after_delivering(receiver) == 1
    api.create(f"{path}/test")
    assert requests_after_delivering(receiver) == 2
    api.post(f"{path}/deliveries/{api.results(f'{path}/deliveries')[-1]['id']}/retry")
    assert requests_after_delivering(receiver) == 4


def test_410_turns_a_webhook_off_and_loses_no_event(api, receiver, clock):
    webhook = api.create("/webhooks", url=receiver.url)
    api.limit(0)
    skip(api, 2)
    receiver.statuses = [410]
    for _ in range(2):
        assert requests_after_delivering(receiver) == 1
        clock.shift(60)
    assert "turned off" in log(api, webhook)[-1]["log"][0]["error"]
    entry = api.results("/audit?entity_type=webhook")[0]
    assert ("410" in str(entry["actor"]), entry["after"]["enabled"]) == (True, False)

    api.patch(f"/webhooks/{webhook['id']}", enabled=True)
    deliver()
    assert sorted(receiver.run_ids[1:]) == ["r0", "r1"]


def test_410_from_slack_gives_up_that_alert_alone(api, receiver, clock):
    path = alerts.add(api, receiver.url)
    receiver.statuses = [410]
    for sent in (1, 2):
        api.create(f"{path}/test")
        assert requests_after_delivering(receiver) == sent
        clock.shift(60)
    assert [each["status"] for each in api.results(f"{path}/deliveries")] == ["delivered", "failed"]
