import pytest

from tests.installation.backups.installations import (
    EARLIEST,
    RESTORE,
    WITHOUT_UPGRADING,
    record_a_later_migration,
    refused,
)
from tests.installation.backups.sample import contents


@pytest.mark.slow
def test_it_upgrades_as_carefully_as_any_other_command(empty_installation):
    assert empty_installation.python(WITHOUT_UPGRADING + RESTORE, str(EARLIEST)).returncode == 0
    said = empty_installation.output("migrate")
    if "RUNCAP_DATABASE_URL" not in empty_installation.environment:
        (backup,) = empty_installation.data_dir.glob("before-upgrade-*")
        assert contents(backup) == contents(EARLIEST)
    assert "up to date" in said

    assert empty_installation.run("migrate", "runs", "zero").returncode == 2  # which would drop the ledger
    record_a_later_migration(empty_installation)
    assert "database is from a newer release" in refused(empty_installation, "migrate")
