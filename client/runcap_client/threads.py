"""The few threads that make the client's requests for asyncio code, so that its logic exists once."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from runcap_client.forks import PerProcess

logger = logging.getLogger(__package__)

T = TypeVar("T")


class Pool(PerProcess):
    """Unlike a ThreadPoolExecutor, it works after a fork, and a long poll in it does not hold up the exit."""

    def __init__(self, name: str, size: float) -> None:
        self._name, self._size = name, size
        super().__init__()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[Callable[[], object]] = deque()
        self._threads = 0

    @property
    def is_full(self) -> bool:
        return self._threads >= self._size

    def submit(self, work: Callable[[], object]) -> None:
        """Work begins in the order in which it was submitted."""
        with self._lock:
            self._queue.append(work)
            if self.is_full:
                return
            self._threads += 1  # first, because Ctrl-C may come once the thread has begun
            try:
                threading.Thread(target=self._work_until_idle, name=self._name, daemon=True).start()
            except RuntimeError:
                self._threads -= 1
                raise

    def _work_until_idle(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._threads -= 1
                    return
                work = self._queue.popleft()
            try:
                work()
            except Exception:
                logger.exception("Background work failed.")


# Nothing that waits for another run or for a person belongs here, or it could keep the others from finishing.
requests = Pool("runcap-request", 16)


async def in_thread(work: Callable[[], T], undo: Callable[[T], object] | None = None, pool: Pool = requests) -> T:
    """If the caller is cancelled the work still ends, and then `undo` gets its result."""
    import asyncio
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    def undo_result(_: object) -> None:
        if undo and not future.exception():
            requests.submit(partial(undo, future.result()))

    pool.submit(run)
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        future.add_done_callback(undo_result)
        raise
