import pytest


@pytest.fixture
def price(api):
    """The model opus, at $2 in, $10 out, $0.20 to read the cache and $2.50 to write it."""
    api.create("/models", slug="opus")
    return api.create("/prices", model="opus", input="2", output="10", cache_read="0.2", cache_write="2.5")
