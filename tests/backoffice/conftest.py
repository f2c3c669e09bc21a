import pytest

from tests.backoffice.sample import furnish


@pytest.fixture
def ours(db, clock):
    return furnish("ours")


@pytest.fixture
def theirs(ours):
    return furnish("foreign")
