import os
from typing import Any

from celery import Celery, signals

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

# Celery prefers its own variables to our settings, and these would be another project's.
for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]

app = Celery("runcap", task_cls="apps.core.jobs:LimitedTask")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.set_default()


@signals.setup_logging.connect
def keep_django_logging(**_: Any) -> None:
    """Celery leaves logging alone once this signal has a receiver."""
