from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_index_inexact_costs")]

    operations = [migrations.RenameModel("Pulse", "LastSweep")]
