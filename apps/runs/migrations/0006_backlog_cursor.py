import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0005_name_the_last_sweep"),
        ("workspaces", "0002_end_sessions"),
    ]

    operations = [
        migrations.CreateModel(
            name="BacklogCursor",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="workspaces.workspace",
                    ),
                ),
                ("running_after", models.BigIntegerField(default=0)),
                ("waiting_after", models.BigIntegerField(default=0)),
            ],
        ),
    ]
