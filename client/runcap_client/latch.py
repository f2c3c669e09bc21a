"""An event that both threads and asyncio tasks can wait for."""

import threading
from collections.abc import Callable
from contextlib import suppress

_SIGNAL_CHECK_SECONDS = 0.2


class Latch:
    """It has no Condition, whose lock Ctrl-C can leave in the wrong state. Each wait may end early."""

    def __init__(self) -> None:
        self.is_set = False
        self._waiters: set[Callable[[], object]] = set()

    def set(self) -> None:
        """Only once."""
        self.is_set = True
        for wake in list(self._waiters):
            with suppress(RuntimeError):  # its event loop is closed
                wake()

    def wait(self, seconds: float) -> None:
        if threading.current_thread() is threading.main_thread():
            # A signal that comes just before the wait, or to another thread, is handled only once this one wakes.
            seconds = min(seconds, _SIGNAL_CHECK_SECONDS)
        gate = threading.Lock()
        gate.acquire()
        self._waiters.add(gate.release)
        if not self.is_set:
            gate.acquire(timeout=seconds)
        self._waiters.discard(gate.release)

    async def wait_async(self, seconds: float) -> None:
        import asyncio

        loop, event = asyncio.get_running_loop(), asyncio.Event()
        self._waiters.add(wake := lambda: loop.call_soon_threadsafe(event.set))
        if not self.is_set:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await event.wait()
        self._waiters.discard(wake)
