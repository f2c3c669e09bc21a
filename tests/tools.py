import os
import shutil

import pytest


def require_programs(*names):
    """The tests need only Python, so one that uses more is skipped without it, except in CI."""
    if missing := [name for name in names if not shutil.which(name)]:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"This test needs {' and '.join(missing)} on PATH. On Debian: apt-get install {' '.join(missing)}")
