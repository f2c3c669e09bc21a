from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("limits", "0003_drop_the_revision")]

    # The rows stay. The first migration of `counters` takes them over.
    operations = [migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("Total")])]
