"""The base of the commands that a service manager starts."""

import time
from typing import Any

from django.db import Error, connection

from apps.core.commands import RuncapCommand
from apps.core.database import as_outage
from apps.core.errors import DiskFull


class LongRunningCommand(RuncapCommand):
    """SQLite cannot even be read without a little space. This waits for it, since nobody may be there to try again."""

    def execute(self, *args: Any, **options: Any) -> Any:
        if _disk_is_full():
            self.stderr.write(f"The disk that holds {connection.settings_dict['NAME']} is full. Waiting for space.")
            while _disk_is_full():
                time.sleep(0.5)
        return super().execute(*args, **options)


def _disk_is_full() -> bool:
    if connection.vendor != "sqlite":
        return False
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM sqlite_master LIMIT 1")
    except Error as error:
        connection.close()
        return isinstance(as_outage(error), DiskFull)  # any other failure is reported by the command itself
    return False
