"""The base of Runcap's management commands."""

from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error, connection

from apps.core.database import as_outage
from apps.core.errors import Refusal
from apps.core.migrating import has_tables, migrate
from config import environment


class RuncapCommand(BaseCommand):
    """Brings the database up to date first, and prints refusals as one line instead of a traceback."""

    requires_system_checks = []
    migrates = True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if not (environment.may_create_installation or has_tables()):
                raise CommandError(_no_installation())
            if self.migrates:
                migrate()
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(f"{refusal.attr}: {refusal}" if refusal.attr else str(refusal)) from None
        except Error as error:
            if as_outage(error) is None:
                raise
            raise CommandError(f"The database did not answer: {error}") from None


def _no_installation() -> str:
    name = connection.settings_dict["NAME"]
    where = f"at {name}" if connection.vendor == "sqlite" else f"in the database {name}"
    return (
        f"There is no installation {where}. Check RUNCAP_DATA_DIR and RUNCAP_DATABASE_URL. "
        "To make a new one, run `runcap serve` or `runcap migrate`."
    )


class MigrateCommand(RuncapCommand):
    help = "Brings the database up to date, as other commands do first, and does nothing else."

    def handle(self, **_: Any) -> None:
        self.stdout.write("The database is up to date.")
