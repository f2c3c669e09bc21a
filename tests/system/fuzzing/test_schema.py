import subprocess
import sys

import pytest
from django.conf import settings


@pytest.mark.slow
@pytest.mark.sqlite  # `python -m tests.system.fuzzing` takes either database
def test_schemathesis_reaches_every_operation_and_finds_no_fault():
    command = [sys.executable, "-m", "tests.system.fuzzing", "--seed", "1", "--examples", "5"]
    result = subprocess.run(command, cwd=settings.BASE_DIR, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
