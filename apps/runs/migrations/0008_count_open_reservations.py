from django.db import migrations, models

COUNT = """
    UPDATE runs_run
    SET open_reservations = (SELECT count(*) FROM runs_call WHERE run_id = runs_run.id AND due_at IS NOT NULL)
    WHERE id IN (SELECT run_id FROM runs_call WHERE due_at IS NOT NULL)
"""


class Migration(migrations.Migration):
    dependencies = [("runs", "0007_follow_clock_steps")]

    operations = [
        migrations.AddField(model_name="run", name="open_reservations", field=models.IntegerField(default=0)),
        migrations.RunSQL(COUNT, migrations.RunSQL.noop),
    ]
