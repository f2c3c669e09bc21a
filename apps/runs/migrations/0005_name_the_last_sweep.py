from typing import Any

from django.db import migrations


def rename_index(_apps: Any, editor: Any) -> None:
    """PostgreSQL keeps the name that it gave it, which would differ from a new installation's."""
    if editor.connection.vendor == "postgresql":
        editor.execute("ALTER INDEX IF EXISTS runs_pulse_pkey RENAME TO runs_lastsweep_pkey")


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_index_inexact_costs")]

    operations = [migrations.RenameModel("Pulse", "LastSweep"), migrations.RunPython(rename_index)]
