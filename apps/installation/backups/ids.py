"""After a restore, ids go on from beyond any that were given out after the backup was made.

Nothing records those, and the same backup may have been restored before. Only the clock is shared with the
installations that are lost. So the first new id follows the clock, which is taken to outrun any workspace or table.
"""

from datetime import UTC, datetime, timedelta

from django.apps import apps
from django.db import transaction
from django.db.models import BigAutoField, F

from apps.core import clock
from apps.core.migrating import id_floor
from apps.installation.backups.archive import Manifest
from apps.installation.backups.databases import present_database
from apps.installation.backups.tables import Table
from apps.workspaces.locks import first_id
from apps.workspaces.models import Workspace, WorkspaceLock

_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_TIME_PER_ID = timedelta(milliseconds=1)
# Reached in 2058. It leaves each workspace 2**36 ids of its range, and is far below what JSON holds exactly.
_HIGHEST_BY_CLOCK = first_id(1) - 2**36


def floor_after(manifest: Manifest) -> int:
    """The backup's rows are loaded, and not yet migrated."""
    locks = WorkspaceLock.objects.values_list("pk", "last_id")
    highest = max(
        [entry.last_id or 0 for entry in manifest.tables.values()] + [last_id - first_id(pk) for pk, last_id in locks]
    )
    now = clock.now()
    age = now - manifest.made_at if now > manifest.made_at else timedelta(days=1)  # one of the clocks is wrong
    by_clock = max((now - _EPOCH) // _TIME_PER_ID, highest + age // _TIME_PER_ID)
    return max(min(by_clock, _HIGHEST_BY_CLOCK), highest)


def raise_to_floor() -> None:
    """After every migration too, since one may add a table, or make SQLite forget a table's last id."""
    if not (floor := id_floor()):
        return
    database, lowest = present_database(), F("pk") * first_id(1) + floor
    with transaction.atomic():
        WorkspaceLock.objects.filter(last_id__lt=lowest).update(last_id=lowest)
        for model in apps.get_models(include_auto_created=True):
            # A workspace's own id only chooses its range of ids, and has no room to jump. Nobody refers to it.
            if isinstance(model._meta.auto_field, BigAutoField) and model._meta.concrete_model is not Workspace:
                table = Table.of(model)
                if (database.last_id(table) or 0) < floor:
                    database.set_last_id(table, floor)
