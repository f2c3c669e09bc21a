import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("usage", "0001_initial"),
        ("workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SilentRun",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="runcost",
            name="tokens",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddIndex(
            model_name="runcost",
            index=models.Index(fields=["workflow_id", "tokens", "created_at"], name="run_tokens_workflow_id"),
        ),
        migrations.AddField(
            model_name="silentrun",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="workspaces.workspace",
            ),
        ),
        # The job starts again, and so notes the runs that are already there.
        migrations.RunSQL("UPDATE usage_cursor SET timezone = ''", migrations.RunSQL.noop),
    ]
