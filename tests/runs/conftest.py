import pytest

from apps.runs import tasks
from apps.runs.models import Pulse


@pytest.fixture
def time_passes(clock):
    """Moves the clock while Runcap is up."""

    def advance(seconds):
        clock.shift(seconds)
        Pulse.objects.all().delete()
        tasks.sweep()

    return advance
