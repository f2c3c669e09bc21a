from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import migrations, models

ONE_LINE = RegexValidator(
    r"[\x00-\x1f\x7f\ud800-\udfff]", "Use one line of text, without control characters.", inverse_match=True
)
FIELDS = {
    "name": models.CharField("limit name", max_length=200, validators=[ONE_LINE]),
    "maximum": models.BigIntegerField(validators=[MinValueValidator(0)], help_text="Without temporary increases."),
    "warning_percent": models.SmallIntegerField(
        "warning at usage (%)", null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(99)]
    ),
}


class Migration(migrations.Migration):
    """Only labels and help change, so it runs no SQL."""

    dependencies = [("limits", "0003_drop_the_revision")]

    operations = [
        migrations.AlterField(model, name, field.clone())
        for model in ("limit", "historicallimit")
        for name, field in FIELDS.items()
    ]
