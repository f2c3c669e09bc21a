from typing import Any

from django.apps import AppConfig
from django.db import connection

from apps.core.migrating import about_to_upgrade, upgraded


def _back_up_sqlite(**_: Any) -> None:
    """A PostgreSQL database may be far larger than this machine's disk, so its backup is left to its operator."""
    from apps.installation.backups.making import back_up_before_upgrade

    if connection.vendor == "sqlite":
        back_up_before_upgrade()


def _skip_lost_ids(**_: Any) -> None:
    from apps.installation.backups.ids import raise_to_floor

    raise_to_floor()


class InstallationConfig(AppConfig):
    name = "apps.installation"

    def ready(self) -> None:
        about_to_upgrade.connect(_back_up_sqlite)
        upgraded.connect(_skip_lost_ids)
