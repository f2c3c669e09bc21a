import gc
import itertools
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from urllib.parse import urlsplit

import pytest
import time_machine
from django.db import connection
from hypothesis import settings as hypothesis_settings

from apps.core import clock as runcap_clock
from apps.core.migrating import migrate
from apps.events import outbound
from apps.runs.enforcement.recount import differences
from apps.workspaces.locks import peek
from tests.alerts.mailbox import receiving
from tests.api import Api
from tests.certificates import Authority
from tests.environment import POSTGRESQL_URL
from tests.events.receiver import Receiver, serving
from tests.factories import WorkspaceFactory
from tests.harness import scratch_database
from tests.policies.calls import publish
from tests.processes import new_installation

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
runcap_clock.MOST_DRIFT = timedelta.max  # tests set this process's clock, and cannot set PostgreSQL's

# Markers for every test whose id begins so. pyproject.toml says what each means.
MARKERS_BY_PATH = {
    "tests/alerts/test_worker.py": ["slow", "postgresql"],  # with Redis; the webhooks' worker covers the other broker
    "tests/browser/": ["slow", "sqlite"],
    "tests/client/": ["sqlite"],
    "tests/client/test_outages.py::test_runcap_is_killed": ["slow"],
    "tests/system/crashes/": ["slow", "sqlite"],  # they start their own PostgreSQL
    "tests/core/test_bounds.py::test_a_flood": ["sqlite"],  # each is refused before anything is stored
    "tests/demo/test_serving.py": ["sqlite"],
    "tests/installation/test_content_types.py": ["sqlite"],
    "tests/installation/test_replay_trace.py": ["sqlite"],
    "tests/metering/": ["sqlite"],
    "tests/policies/test_conditions.py": ["sqlite"],
}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also runs the tests that are marked as slow")


def pytest_xdist_auto_num_workers(config):
    """Each worker loads Django and makes a database of its own, which does not pay for a few named files."""
    return 0 if config.args_source == pytest.Config.ArgsSource.ARGS else 2


@pytest.hookimpl(tryfirst=True)  # so that -m sees the markers
def pytest_collection_modifyitems(config, items):
    other_database = "sqlite" if POSTGRESQL_URL else "postgresql"
    named_files = {(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args}
    selected, deselected = [], []
    for item in items:
        for prefix, markers in MARKERS_BY_PATH.items():
            for marker in markers if item.nodeid.startswith(prefix) else ():
                item.add_marker(marker)
        too_slow = item.get_closest_marker("slow") and not (config.getoption("slow") or item.path in named_files)
        (deselected if too_slow or item.get_closest_marker(other_database) else selected).append(item)
    config.hook.pytest_deselected(items=deselected)
    items[:] = selected


def pytest_collection_finish():
    """Or the garbage collector would go through all that collection loaded, again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker):
    """Makes the tables as a first start does, which is several times faster than pytest-django's way."""
    with ExitStack() as cleanup:
        if POSTGRESQL_URL:  # SQLite's file is in a temporary folder already
            url = cleanup.enter_context(scratch_database(POSTGRESQL_URL))
            connection.settings_dict["NAME"] = urlsplit(url).path[1:]
        cleanup.callback(connection.close_pool)
        with django_db_blocker.unblock():
            migrate()
        yield


@pytest.fixture(autouse=True)
def _quick_set_up(settings):
    settings.WHITENOISE_AUTOREFRESH = True  # or each new test client would first list every static file
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture(autouse=True)
def _transactions_never_run_late(monkeypatch):
    """Or the machine's speed would decide how many transactions a batch takes."""
    monkeypatch.setattr("apps.engine.unit_of_work.SECONDS_FOR_COMMANDS", 3600)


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
        installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
        installation.servers = [installation.serve("--workers", "1") for _ in range(2)]
        yield installation


@pytest.fixture(scope="session")
def cluster_keys(cluster):
    """Each `next` gives an admin's key to a new workspace of the cluster. They are made in batches, which is faster."""
    return itertools.chain.from_iterable(map(cluster.new_workspaces, itertools.repeat(8)))


@pytest.fixture
def apis(cluster, cluster_keys):
    """An admin's key to each of the cluster's servers, in a new workspace that has the workflow core/review."""
    key = next(cluster_keys)
    apis = [Api(key, server) for server in cluster.servers]
    apis[0].workflow()
    return apis


@pytest.fixture
def installation():
    """An installation of this test's own, migrated, with nothing started."""
    with new_installation() as installation:
        yield installation


@pytest.fixture
def empty_installation():
    """The same without tables, as before its first command."""
    with new_installation(migrated=False) as installation:
        yield installation


@pytest.fixture
def receiver(settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = [ip_network("127.0.0.1")]
    with serving(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """Runcap trusts it in the way that an operator adds one of their own."""
    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
    outbound._tls.cache_clear()
    yield authority
    outbound._tls.cache_clear()


@pytest.fixture
def price(api):
    """The model opus, at $2 in, $10 out, $0.20 to read the cache and $2.50 to write it."""
    api.create("/models", slug="opus")
    return api.create("/prices", model="opus", input="2", output="10", cache_read="0.2", cache_write="2.5")


@pytest.fixture
def agent(api, workspace):
    """A Services key, in a workspace that has published the Refunds policy."""
    publish(api)
    return Api.of(workspace, "Services", name="agent")


@pytest.fixture
def mailbox(settings):
    with receiving() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_IS_SET_UP, settings.EMAIL_HOST, settings.EMAIL_PORT = True, "127.0.0.1", mailbox.port
        yield mailbox
