"""Makes a history of usage, and reads it back."""

import csv
import io
from datetime import UTC, datetime, timedelta
from importlib import import_module

from django.db import connection

from apps.usage.models import ModelNameUsage


def live(api, clock, first, amounts):
    """Reports each amount at 01:00 on a day of its own, and stays at the last one."""
    for number, tokens in enumerate(amounts):
        clock.move_to(datetime(first.year, first.month, first.day, 1, tzinfo=UTC) + timedelta(days=number))
        if tokens:
            api.finish(api.start(), report={"model": "opus", "tokens": tokens})


def statement_of(client, **query):
    text = client.get("/w/acme/usage/statement.csv", query).getvalue().decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def as_after_the_upgrade():
    """The days were summed by a release that did not sum by name."""
    ModelNameUsage.objects.all().delete()
    (backfill,) = import_module("apps.usage.migrations.0003_sum_by_model_name").Migration.operations[-1:]
    connection.cursor().execute(backfill.sql)
