import subprocess
import sys

import pytest

from benchmarks.harness import Installation
from tests.environment import POSTGRESQL_URL
from tests.processes import new_installation

DATABASES = ["sqlite", "postgresql"] if POSTGRESQL_URL else ["sqlite"]


def installation_on(database):
    installation = new_installation() if database == "postgresql" else Installation()
    installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
    return installation


def python(installation, code, *arguments):
    """Runs code in a process of that installation."""
    environment = installation.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    command = [sys.executable, "-c", f"import django, sys; django.setup()\n{code}", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def sql(installation, statement):
    result = python(installation, "django.db.connection.cursor().execute(sys.argv[1])", statement)
    assert result.returncode == 0, result.stderr


def refused(installation, *arguments):
    """The one line with which a command fails."""
    result = installation.run(*map(str, arguments))
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (1, "", False), result.stderr
    return result.stderr


@pytest.fixture(params=DATABASES)
def target(request):
    with installation_on(request.param) as installation:
        yield installation
