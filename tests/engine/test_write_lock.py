"""On SQLite, every workspace's writers queue for one lock."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from config.sqlite.base import _acquire_write_lock
from tests.processes import eventually

pytestmark = pytest.mark.sqlite


def someone_is_next(path):
    with Path(f"{path}-turnstile").open() as turnstile:
        try:
            fcntl.flock(turnstile, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_writer_that_comes_straight_back_goes_behind_one_that_was_waiting(tmp_path):
    path, order = str(tmp_path / "lock"), []

    def write(name):
        descriptor = _acquire_write_lock(path, 60)
        order.append(name)
        os.close(descriptor)

    with ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            held = _acquire_write_lock(path, 60)
            waiting = pool.submit(write, "waited")
            eventually(lambda: someone_is_next(path))
            os.close(held)
            write("came back")
            waiting.result()
    assert order == ["waited", "came back"] * 20
