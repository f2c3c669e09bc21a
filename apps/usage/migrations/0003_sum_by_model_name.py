import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("usage", "0002_note_tokens_and_silent_runs"),
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="cursor",
            name="unnamed_to",
            field=models.BigIntegerField(default=0),
        ),
        migrations.CreateModel(
            name="ModelNameUsage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "workspace_id",
                        "day",
                        "grain",
                        "project_id",
                        "workflow_id",
                        "llm_model_id",
                        "step",
                        "model_name",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("day", models.DateField()),
                ("grain", models.SmallIntegerField()),
                ("project_id", models.BigIntegerField(default=0)),
                ("workflow_id", models.BigIntegerField(default=0)),
                ("llm_model_id", models.BigIntegerField(default=0)),
                ("step", models.CharField(blank=True, max_length=200)),
                ("model_name", models.CharField(blank=True, max_length=200)),
                ("tokens", models.BigIntegerField()),
                ("executions", models.BigIntegerField()),
                ("cost", models.BigIntegerField()),
                ("estimated_cost", models.BigIntegerField()),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="workspaces.workspace",
                    ),
                ),
            ],
        ),
        # The job sums the earlier entries by name while Runcap serves, and the other sums stay in use meanwhile.
        migrations.RunSQL("UPDATE usage_cursor SET unnamed_to = last_id", migrations.RunSQL.noop),
    ]
