import pytest

from tests.ui.admin_site.sample import furnish


@pytest.fixture
def ours(db, clock):
    return furnish("ours")


@pytest.fixture
def theirs(ours):
    return furnish("foreign")
