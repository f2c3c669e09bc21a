"""No id is given out twice, however often and in whichever order backups are restored."""

from datetime import timedelta

import pytest
from django.db import connection, transaction

from apps.core import migrating
from apps.installation.backups import making, restoring
from apps.installation.backups.databases import present_database
from apps.installation.backups.tables import Table, tables_after
from apps.limits.models import Limit
from apps.usage import services as usage
from tests.api import Api
from tests.factories import WorkspaceFactory

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def restore(clock):
    """Loses everything, and restores a backup a minute later."""

    def restore(backup):
        clock.shift(timedelta(minutes=1))
        executor = migrating.new_executor()
        with connection.constraint_checks_disabled(), transaction.atomic():
            present_database().clear(tables_after(migrating.applied_migrations(executor), executor))
        forget_restores()
        restoring.restore(backup)

    yield restore
    forget_restores()


def forget_restores():
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM django_migrations WHERE app = %s", [migrating._ID_FLOOR])


def new_ids(api):
    """Of a limit, and of three events."""
    limit, cursor = api.limit(0), api.get("/events?after=now")["cursor"]
    for _ in range(3):
        api.start()
    api.delete(f"/limits/{limit['id']}")
    return [
        limit["id"],
        *(int(event["id"]) for event in api.results(f"/events?after={cursor}") if "run" in event["type"]),
    ]


def in_a_new_workspace():
    api = Api.of(WorkspaceFactory())
    api.workflow()
    return new_ids(api)


def test_ids_are_new_and_a_lost_cursor_is_refused(api, workspace, restore, tmp_path):
    api.report(api.start(), 5)
    given = new_ids(api)
    kept_cursor = given[-1]
    making.back_up(tmp_path / "backup.zip")
    given += new_ids(api)
    lost_cursors = [given[-1]]
    given += in_a_new_workspace()

    for _ in range(2):
        restore(tmp_path / "backup.zip")
        refusals = [api.refused(400, "GET", f"/events?after={cursor}") for cursor in lost_cursors]
        fresh = new_ids(api)
        refusals += [api.refused(400, "GET", f"/events?after={cursor}") for cursor in lost_cursors]
        assert {refusal["code"] for refusal in refusals} == {"cursor_expired"}
        assert {int(event["id"]) for event in api.results(f"/events?after={kept_cursor}")} >= set(fresh[1:])
        lost_cursors.append(fresh[-1])
        given += fresh + in_a_new_workspace()
    assert (len(set(given)), len(given)) == (28, 28)
    assert max(given[::4]) < 2**53

    # The daily sums cross the gap in a step.
    api.report(api.start(), 7)
    assert not all(usage.step(workspace.pk) for _ in range(5))

    # SQLite forgets a table's last id when a migration makes the table anew.
    present_database().set_last_id(Table.of(Limit), 1)
    migrating.upgraded.send(None)
    assert present_database().last_id(Table.of(Limit)) >= migrating.id_floor() > 0
