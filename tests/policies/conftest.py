import pytest

from tests.api import Api
from tests.policies.calls import publish


@pytest.fixture
def agent(api, workspace):
    """A Services key, in a workspace that has published the Refunds policy."""
    publish(api)
    return Api.of(workspace, "Services", name="agent")
