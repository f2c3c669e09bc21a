import threading
from queue import SimpleQueue

import pytest

from apps.core.threads import JobThreads


def test_an_id_whose_thread_could_not_start_gets_its_next_turn():
    turns = SimpleQueue()
    threads = JobThreads("job", turns.put)
    usual = threading.stack_size(2**60)  # no thread can start
    try:
        with pytest.raises(RuntimeError):
            threads.start([7])
    finally:
        threading.stack_size(usual)

    threads.start([7])
    assert turns.get(timeout=10) == 7
