"""An installation and a backup that commit 229f7c8 made open whole. `earlier_release/make.py` made the archives."""

import shutil
from pathlib import Path

import psycopg
import pytest

from tests.environment import POSTGRESQL_URL

pytestmark = pytest.mark.slow

_CHECK = "from tests.installation.backups.earlier_release.check import check; check(sys.argv[1])"


def unpack(database, folder):
    archive = Path(__file__).with_name("earlier_release") / f"229f7c8-{database}.tar.xz"
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


def assert_whole(installation, unpacked):
    result = installation.python(_CHECK, str(unpacked / "answers.json"))
    assert result.returncode == 0, result.stderr


def test_its_installation_is_upgraded(empty_installation):
    folder = unpack("postgresql" if POSTGRESQL_URL else "sqlite", empty_installation.folder)
    if POSTGRESQL_URL:
        with psycopg.connect(empty_installation.environment["RUNCAP_DATABASE_URL"]) as database:
            database.execute((folder / "dump.sql").read_bytes())
    empty_installation.output("migrate")
    assert_whole(empty_installation, folder)


@pytest.mark.parametrize("made_on", ["sqlite", "postgresql"])
def test_its_backup_is_restored(empty_installation, made_on, tmp_path):
    empty_installation.output("restore", str(unpack(made_on, tmp_path) / "backup.zip"))
    assert_whole(empty_installation, tmp_path)
