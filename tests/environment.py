"""Loaded before Django, so that the tests can never touch the developer's own installation."""

import atexit
import os
import shutil
import tempfile

POSTGRESQL_URL = os.environ.get("RUNCAP_TEST_DATABASE_URL", "")
REDIS_URL = os.environ.get("RUNCAP_TEST_BROKER_URL", "")

for name in list(os.environ):
    if name.startswith("RUNCAP_") and not name.startswith("RUNCAP_TEST_"):
        del os.environ[name]

os.environ["RUNCAP_DATA_DIR"] = tempfile.mkdtemp(prefix="runcap-tests-")
os.environ["RUNCAP_DATABASE_URL"] = POSTGRESQL_URL
atexit.register(shutil.rmtree, os.environ["RUNCAP_DATA_DIR"], ignore_errors=True)
