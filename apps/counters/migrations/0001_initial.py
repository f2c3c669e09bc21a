"""Takes over the tables in which limits and policies kept their counts."""

from typing import Any

from django.db import migrations, models


def reference(to: str) -> Any:
    return models.ForeignKey(to, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")


RENAMES = [
    "ALTER TABLE limits_total RENAME TO counters_total",
    "ALTER TABLE policies_tally RENAME TO counters_rollingtotal",
    "ALTER TABLE policies_settlement RENAME TO counters_settlement",
    "ALTER TABLE counters_settlement RENAME COLUMN tally_id TO total_id",
    "ALTER TABLE counters_settlement RENAME COLUMN decision_id TO source_id",
]
MODELS = [
    migrations.CreateModel(
        name="Total",
        fields=[
            ("key", models.CharField(max_length=80, primary_key=True, serialize=False)),
            ("value", models.BigIntegerField()),
            ("ends_at", models.DateTimeField(null=True)),
            ("workspace", reference("workspaces.workspace")),
        ],
        options={"indexes": [models.Index(fields=["workspace"], name="total_workspace")]},
    ),
    migrations.CreateModel(
        name="RollingTotal",
        fields=[
            ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ("counter_id", models.BigIntegerField()),
            ("group_key", models.CharField(max_length=32)),
            ("group_json", models.TextField()),
            ("held", models.CharField(default="0", max_length=40)),
            ("ever_settled", models.CharField(default="0", max_length=40)),
            ("last_settled_at", models.BigIntegerField(default=0)),
            ("changed_at", models.DateTimeField()),
            ("workspace", reference("workspaces.workspace")),
        ],
        options={
            "indexes": [
                models.Index(fields=["counter_id", "id"], name="tally_counter"),
                models.Index(fields=["counter_id", "changed_at", "id"], name="tally_changed"),
            ],
            "constraints": [models.UniqueConstraint(fields=("counter_id", "group_key"), name="tally_group")],
        },
    ),
    migrations.CreateModel(
        name="Settlement",
        fields=[
            ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ("source_id", models.BigIntegerField()),
            ("at", models.BigIntegerField()),
            ("amount", models.BigIntegerField()),
            ("settled_before", models.CharField(default="0", max_length=40)),
            ("total", reference("counters.rollingtotal")),
            ("workspace", reference("workspaces.workspace")),
        ],
        options={"indexes": [models.Index(fields=["total", "at", "id"], name="settlement_window")]},
    ),
]


def rename_indexes(_apps: Any, editor: Any) -> None:
    """PostgreSQL keeps the names that it gave them, which would differ from a new installation's."""
    if editor.connection.vendor == "postgresql":
        for old, new in {
            "limits_total_pkey": "counters_total_pkey",
            "limits_total_key_68fa8760_like": "counters_total_key_532defae_like",
            "policies_tally_pkey": "counters_rollingtotal_pkey",
            "policies_settlement_pkey": "counters_settlement_pkey",
        }.items():
            editor.execute(f"ALTER INDEX IF EXISTS {old} RENAME TO {new}")


class Migration(migrations.Migration):
    dependencies = [("limits", "0005_move_totals_to_counters"), ("policies", "0005_move_tallies_to_counters")]

    operations = [migrations.RunSQL(RENAMES, state_operations=MODELS), migrations.RunPython(rename_indexes)]
