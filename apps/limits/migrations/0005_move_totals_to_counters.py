from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("limits", "0004_labels_on_the_model")]

    # The rows stay. The first migration of `counters` takes them over.
    operations = [migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("Total")])]
