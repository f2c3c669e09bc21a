from ipaddress import ip_network

import pytest

from tests.events.receiver import Receiver, serving


@pytest.fixture
def receiver(settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = [ip_network("127.0.0.1")]
    with serving(Receiver()) as receiver:
        yield receiver
