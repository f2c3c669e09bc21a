from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("policies", "0003_keep_earlier_outcomes_and_excesses")]

    operations = [
        migrations.AddField(model_name="decision", name="answerer_id", field=models.BigIntegerField(null=True)),
    ]
