"""Files that several processes share."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runcap_client.forks import in_forked_child

_LOCK_POLL_SECONDS = 0.01
_lock_descriptors: set[int] = set()


def write_atomically(path: Path, text: str, *, sync: bool = True) -> None:
    temporary = path.with_suffix(f".{os.urandom(4).hex()}")
    try:
        with temporary.open("w") as file:
            file.write(text)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise


def make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def file_lock(path: Path, keep_waiting: Callable[[], bool]) -> Iterator[None]:
    """The block runs without the lock if the wait is given up, or if the disk has no locks or cannot be written."""
    descriptor = None
    try:
        with suppress(OSError):
            make_private_folder(path.parent)
            _lock_descriptors.add(descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            while not _try_to_lock(descriptor) and keep_waiting():
                time.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        if descriptor in _lock_descriptors:
            with suppress(OSError):
                _unlock(descriptor)
            _lock_descriptors.remove(descriptor)
            os.close(descriptor)


if sys.platform == "win32":
    import msvcrt

    def _try_to_lock(descriptor: int) -> bool:
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _try_to_lock(descriptor: int) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _close_inherited_locks() -> None:
    """Or a lock would outlive a parent that is killed while it holds it."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())


in_forked_child(_close_inherited_locks)
