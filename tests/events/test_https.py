"""Webhooks and Slack alerts to a receiver that speaks TLS."""

import pytest

from tests.alerts import steps as alerts
from tests.certificates import FAULTS
from tests.events.receiver import Receiver, serving
from tests.events.steps import deliver, log, release, tried

pytestmark = [pytest.mark.sqlite, pytest.mark.usefixtures("receiver")]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_certificate_that_verifies(api, authority, host):
    with serving(Receiver(authority.server_context())) as secure:
        webhook = api.create("/webhooks", url=f"https://me:p%40ss@{host}:{secure.server_port}/")
        release(api, payload="x" * 500_000)
        deliver()
        assert secure.verified(webhook["secret"]) == api.results("/events") != []
        assert secure.requests[0][1]["Authorization"] == "Basic bWU6cEBzcw=="

        recipient = alerts.add(api, secure.url)
        api.create(f"{recipient}/test")
        alerts.deliver()
    assert log(api, webhook)[0]["status"] == api.results(f"{recipient}/deliveries")[0]["status"] == "delivered"


@pytest.mark.parametrize(("fault", "words"), FAULTS.items())
def test_a_certificate_that_does_not_is_sent_nothing(api, authority, fault, words):
    with serving(Receiver(authority.server_context(fault))) as secure:
        error = tried(api, secure.url)
    assert error.startswith("The certificate was refused")
    assert words in error
    assert secure.requests == []


def test_a_receiver_without_tls_is_sent_nothing(api, receiver):
    receiver.RequestHandlerClass = type("Impatient", (receiver.RequestHandlerClass,), {"timeout": 0.1})
    assert tried(api, receiver.url.replace("http", "https")) is not None
    assert receiver.requests == []
