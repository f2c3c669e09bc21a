"""Lets asyncio code use the blocking client, so that its logic exists once."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def in_thread(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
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

    # Not the loop's executor: a few dozen waiting runs would fill it, and stop those that could finish.
    threading.Thread(target=run, name="runcap-request", daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        if undo:
            future.add_done_callback(lambda done: done.exception() or undo(done.result()))
        raise
