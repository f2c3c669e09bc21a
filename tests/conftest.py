from datetime import UTC, datetime

import pytest
import time_machine
from hypothesis import settings as hypothesis_settings

from apps.runs.engine.recount import differences
from apps.workspaces.locks import peek
from tests.api import Api
from tests.environment import POSTGRESQL_URL
from tests.factories import WorkspaceFactory
from tests.processes import new_installation

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    other_database = "sqlite" if POSTGRESQL_URL else "postgresql"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other_database)])
    items[:] = [item for item in items if not item.get_closest_marker(other_database)]


@pytest.fixture(autouse=True)
def _quick_set_up(settings):
    settings.WHITENOISE_AUTOREFRESH = True  # or each new test client would first list every static file
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def clock():
    """Time stands still, on Wednesday 2027-03-17 at noon UTC, until the test moves it."""
    with time_machine.travel(datetime(2027, 3, 17, 12, tzinfo=UTC), tick=False) as traveller:
        yield traveller


@pytest.fixture
def workspace(db, clock):
    """Whatever a test does to it, its running totals must agree with its ledger at the end."""
    workspace = WorkspaceFactory(slug="acme", name="Acme")
    yield workspace
    assert differences(peek(workspace.pk)) == []


@pytest.fixture
def api(workspace):
    """An admin's key, in a workspace that has the workflow core/review."""
    api = Api.of(workspace)
    api.workflow()
    return api


@pytest.fixture(scope="session")
def cluster():
    """Two `runcap serve` on one database, shared by all tests. Each test makes its own workspace in it."""
    with new_installation(long_lived=True) as installation:
        installation.servers = [installation.serve("--workers", "1") for _ in range(2)]
        yield installation


@pytest.fixture
def apis(cluster):
    """An admin's key to each of the cluster's servers, in a new workspace that has the workflow core/review."""
    key = cluster.new_workspace()
    apis = [Api(key, server) for server in cluster.servers]
    apis[0].workflow()
    return apis


@pytest.fixture
def installation():
    """An installation of this test's own, with nothing started."""
    with new_installation() as installation:
        yield installation
