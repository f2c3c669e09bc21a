import pytest

from apps.runs import tasks
from apps.runs.models import LastSweep


@pytest.fixture
def time_passes(clock):
    """Moves the clock while Runcap is up."""

    def advance(seconds):
        clock.shift(seconds)
        LastSweep.objects.all().delete()
        tasks.sweep()

    return advance
