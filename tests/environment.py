"""Loaded before Django, so that the tests can never touch the developer's own installation."""

import atexit
import gc
import os
import shutil
import tempfile

gc.set_threshold(50_000)  # with Python's 700, collecting garbage takes a seventh of the time

POSTGRESQL_URL = os.environ.get("RUNCAP_TEST_DATABASE_URL", "")
REDIS_URL = os.environ.get("RUNCAP_TEST_BROKER_URL", "")

for name in list(os.environ):
    if name.startswith("RUNCAP_") and not name.startswith("RUNCAP_TEST_"):
        del os.environ[name]

os.environ["RUNCAP_DATA_DIR"] = tempfile.mkdtemp(prefix="runcap-tests-")
os.environ["RUNCAP_DATABASE_URL"] = POSTGRESQL_URL
atexit.register(shutil.rmtree, os.environ["RUNCAP_DATA_DIR"], ignore_errors=True)
