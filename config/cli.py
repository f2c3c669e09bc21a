"""The `runcap` command."""

import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # Not setdefault: a value left in the shell by another Django project must not apply here.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    try:
        import config.settings  # noqa: F401
    except ImproperlyConfigured as error:
        sys.exit(f"runcap: {error}")
    execute_from_command_line()
