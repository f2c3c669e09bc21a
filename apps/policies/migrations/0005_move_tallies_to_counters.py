from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("policies", "0004_keep_who_answered")]

    # The rows stay. The first migration of `counters` takes them over.
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("Settlement"), migrations.DeleteModel("Tally")]
        )
    ]
