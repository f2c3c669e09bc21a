"""Installations to back up and to restore into."""

from pathlib import Path

from tests.harness import Installation
from tests.processes import migrated_template, new_installation

EARLIEST = Path(__file__).with_name("format-1.zip")
RESTORE = (
    "from pathlib import Path; from apps.installation.backups import restoring; restoring.restore(Path(sys.argv[1]))"
)
WITHOUT_UPGRADING = """
from apps.core import migrating
migrating.bring_up_to_date = lambda: migrating.new_executor().recorder.record_unapplied(*migrating._UNFINISHED)
"""


def installation_on(database, *, migrated):
    if database == "postgresql":
        installation = new_installation(migrated=migrated)
    else:
        installation = Installation(template=migrated_template("") if migrated else None)
    installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
    return installation


def sql(installation, statement):
    result = installation.python("django.db.connection.cursor().execute(sys.argv[1])", statement)
    assert result.returncode == 0, result.stderr


def refused(installation, *arguments):
    """The one line with which a command fails."""
    result = installation.run(*map(str, arguments))
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (1, "", False), result.stderr
    return result.stderr


def record_a_later_migration(installation):
    sql(installation, "INSERT INTO django_migrations (app, name, applied) VALUES ('runs', '9999_later', '2040-01-01')")
