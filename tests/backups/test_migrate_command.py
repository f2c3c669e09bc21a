from tests.backups.conftest import python, refused, sql
from tests.backups.sample import contents
from tests.backups.test_releases import _RESTORE, _WITHOUT_UPGRADING, EARLIEST


def test_it_upgrades_as_carefully_as_any_other_command(installation):
    assert python(installation, _WITHOUT_UPGRADING + _RESTORE, str(EARLIEST)).returncode == 0
    said = installation.output("migrate")
    if "RUNCAP_DATABASE_URL" not in installation.environment:
        (backup,) = installation.data_dir.glob("before-upgrade-*")
        assert contents(backup) == contents(EARLIEST)
    assert "up to date" in said

    assert installation.run("migrate", "runs", "zero").returncode == 2  # which would drop the ledger
    sql(installation, "INSERT INTO django_migrations (app, name, applied) VALUES ('runs', '9999_later', '2040-01-01')")
    assert "database is from a newer release" in refused(installation, "migrate")
