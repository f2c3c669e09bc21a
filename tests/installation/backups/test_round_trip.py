"""Real servers and commands. With PostgreSQL at hand, in all four directions."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import httpx
import pytest
from django.apps import apps

from tests.api import Api
from tests.events.receiver import Receiver, serving
from tests.installation.backups.installations import installation_on, refused
from tests.installation.backups.sample import assert_work_goes_on, contents, furnish, rows
from tests.processes import eventually

pytestmark = pytest.mark.slow

DATABASES = ("sqlite", "postgresql")

_SIGN_IN = """
from django.test import Client
from apps.workspaces.models import User
person = User.objects.get(email="admin@example.com")
person.set_password("correct horse battery")
person.save()
client = Client()
client.force_login(person)
print(client.cookies[django.conf.settings.SESSION_COOKIE_NAME].OutputString([]))
"""


def keep_busy(api, stop):
    """Returns how many runs it finished. Each adds to several tables, so a copy of several moments would not add up."""
    count = 0
    while not stop.is_set():
        run = api.start("docs/write", payload={"n": count})
        api.finish(run, report={"model": "opus", "tokens": 3})
        count += 1
    return count


def needing(*databases):
    """Runs in the pass on PostgreSQL if it needs that, and else in the pass on SQLite."""
    return pytest.param(*databases, marks=pytest.mark.postgresql if "postgresql" in databases else pytest.mark.sqlite)


@pytest.fixture(scope="module", params=[needing(database) for database in DATABASES])
def source(request):
    with installation_on(request.param, migrated=True) as installation, serving(Receiver()) as receiver:
        key = installation.new_workspace("--admin", "admin@example.com", slug="acme")
        cookie = installation.python(_SIGN_IN).stdout.strip()
        server = installation.serve("--workers", "1")
        api, stop = Api(key, server), threading.Event()
        secret = furnish(api, receiver.url)
        api.workflow("docs/write")
        backup = installation.folder / "backup.zip"
        with ThreadPoolExecutor() as threads:
            traffic = threads.submit(keep_busy, api, stop)
            result = installation.run("backup", str(backup))
            stop.set()
        assert (result.returncode, traffic.result() > 0) == (0, True), result.stderr
        server.stop()
        yield SimpleNamespace(
            installation=installation, backup=backup, key=key, cookie=cookie, secret=secret, receiver=receiver
        )


@pytest.fixture
def target(request):
    with installation_on(request.param, migrated=False) as installation:
        yield installation


@pytest.mark.parametrize(("source", "target"), [needing(*pair) for pair in product(DATABASES, repeat=2)], indirect=True)
def test_a_copy_made_under_load_is_the_same_and_work_goes_on(source, target):
    assert "Restored" in target.output("restore", str(source.backup))
    target.output("backup", "again.zip")
    assert rows(target.folder / "again.zip") == rows(source.backup)
    target.output("usage", "verify")

    server = target.serve("--workers", "1")
    api = Api(source.key, server)
    assert_work_goes_on(api)
    page = httpx.get(f"{server.url}/w/acme/limits/", headers={"Cookie": source.cookie}, trust_env=False)
    assert page.status_code == 200

    source.receiver.requests.clear()
    api.patch(f"/webhooks/{api.results('/webhooks')[0]['id']}", enabled=True)
    eventually(lambda: source.receiver.run_ids == ["running", "first"])
    assert len(source.receiver.verified(source.secret)) == 2
    target.output("audit", "verify")


def test_every_models_table_is_in_it(source):
    assert contents(source.backup).keys() == {
        model._meta.db_table for model in apps.get_models(include_auto_created=True)
    }


def test_a_restore_overwrites_nothing(source):
    installation = source.installation
    installation.output("backup", "before.zip")
    assert "already has workspaces or people" in refused(installation, "restore", source.backup)
    installation.output("backup", "after.zip")
    assert contents(installation.folder / "after.zip") == contents(installation.folder / "before.zip")


def test_a_full_disk_leaves_no_file(source, tmp_path):
    small_disk = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (33_000, 33_000))  # just enough for SQLite's shared memory
from apps.installation.backups import archive
archive.ZIP_DEFLATED = 0
django.core.management.execute_from_command_line(["runcap", "backup", sys.argv[1]])
"""
    result = source.installation.python(f"import django.core.management{small_disk}", str(tmp_path / "backup.zip"))
    assert result.stderr == f"CommandError: Cannot write the backup {tmp_path}/backup.zip: File too large.\n"
    assert list(tmp_path.iterdir()) == []
