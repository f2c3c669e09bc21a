import pytest

from apps.core.clock import now
from apps.runs import tasks
from apps.runs.models import LastSweep


@pytest.fixture
def time_passes(clock):
    """Moves the clock while Runcap is up."""

    def advance(seconds):
        clock.shift(seconds)
        LastSweep.objects.update(at=now())
        tasks.sweep()

    return advance
