"""Data from earlier and later releases.

format-1.zip is `sample.furnish` as the first migrations stored it. It stands for the backups that people keep, so it is
never made again: every release must restore it.
"""

import signal

import pytest

from apps.core import migrating
from tests.api import Api
from tests.installation.backups.installations import (
    EARLIEST,
    RESTORE,
    WITHOUT_UPGRADING,
    record_a_later_migration,
    refused,
)
from tests.installation.backups.sample import assert_work_goes_on, contents, rewritten

ITS_KEY = "rc_62e11fc795b56f30f63a782f1699bad59713f4a3f6e9b17c"

_BACKFILL = """
from apps.runs.backfill import backfill_overshoots, workspaces_to_backfill
print(len(list(map(backfill_overshoots, workspaces_to_backfill()))), len(workspaces_to_backfill()))
"""
_KILLED_BEFORE_THE_COMMIT = """
import os
from apps.installation.backups import secret_key
secret_key.adopt = lambda _: os.kill(os.getpid(), 9)
"""
_KILLED_BEFORE_THE_RECORD = """
import os
from django.db.migrations.executor import MigrationExecutor
from apps.core.migrating import migrate
record = MigrationExecutor.record_migration
MigrationExecutor.record_migration = lambda self, each: (
    os.kill(os.getpid(), 9) if each.app_label == "retention" else record(self, each)
)
migrate()
"""


@pytest.mark.slow
def test_an_earlier_backup_replaces_the_tables_of_an_unused_installation(installation):
    result = installation.run("restore", str(EARLIEST))
    assert (result.returncode, "set RUNCAP_SECRET_KEY to the former key" in result.stderr) == (0, True)
    assert not list(installation.data_dir.glob("before-upgrade-*"))
    assert installation.python(_BACKFILL).stdout.split() == ["1", "0"]
    assert_work_goes_on(Api(ITS_KEY, installation.serve("--workers", "1")))
    installation.output("usage", "verify")
    assert "acme:" in installation.output("audit", "verify")


@pytest.mark.slow
def test_an_interrupted_upgrade_is_finished_and_a_later_database_is_refused(empty_installation):
    assert empty_installation.python(WITHOUT_UPGRADING + RESTORE, str(EARLIEST)).returncode == 0
    assert empty_installation.python(_KILLED_BEFORE_THE_RECORD).returncode == -signal.SIGKILL
    server = empty_installation.serve("--workers", "1")
    assert_work_goes_on(Api(ITS_KEY, server))
    server.stop()
    empty_installation.output("usage", "verify")
    empty_installation.output("audit", "verify")
    taken = list(empty_installation.data_dir.glob("before-upgrade-*"))
    if "RUNCAP_DATABASE_URL" not in empty_installation.environment:
        (backup,) = taken
        assert contents(backup) == contents(EARLIEST)

    record_a_later_migration(empty_installation)
    for command in (["serve"], ["backup", "later.zip"], ["restore", EARLIEST]):
        complaint = refused(empty_installation, *command)
        assert "database is from a newer release" in complaint
        assert "runs.9999_later" in complaint


@pytest.mark.slow
def test_a_restore_that_fails_leaves_the_installation_empty_and_usable(empty_installation, tmp_path):
    def changed(change):
        return rewritten(EARLIEST, tmp_path / "changed.zip", change)

    def from_a_later_release(manifest, _):
        manifest["migrations"].append(["runs", "9999_later"])

    def without_a_table(manifest, _):
        del manifest["tables"]["runs_call"]

    def without_a_project(manifest, members):
        manifest["tables"]["projects_project"]["rows"], members["tables/projects_project.jsonl"] = 0, b""

    assert "backup is from a newer release" in refused(empty_installation, "restore", changed(from_a_later_release))
    assert "runs_call does not match" in refused(empty_installation, "restore", changed(without_a_table))
    assert "Nothing was restored" in refused(empty_installation, "restore", changed(without_a_project))
    assert "nothing to back up" in refused(empty_installation, "backup", "empty.zip")
    assert empty_installation.python(_KILLED_BEFORE_THE_COMMIT + RESTORE, str(EARLIEST)).returncode == -signal.SIGKILL

    key = empty_installation.new_workspace(slug="acme")
    api = Api(key, empty_installation.serve("--workers", "1", "--no-jobs"))
    assert (api.results("/runs"), api.results("/projects")) == ([], [])
    assert len(api.results("/models")) > 0


@pytest.mark.django_db
@pytest.mark.sqlite
def test_an_up_to_date_database_is_known_without_reading_the_migrations(monkeypatch):
    monkeypatch.delattr(migrating, "only_migrator")
    migrating.migrate()
    assert migrating._recorded() == set(migrating.new_executor().loader.disk_migrations)
