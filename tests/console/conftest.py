import pytest

from tests.people import member, signed_in


@pytest.fixture
def admin(workspace):
    """A client that is signed in as an admin of /w/acme/."""
    return signed_in(member(workspace, email="admin@example.com"))
