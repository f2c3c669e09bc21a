"""Runs blocking code for the web server's event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from apps.core.database import release_connection

T = TypeVar("T")

# Threads start as they are needed. The server's concurrency limits keep their number below this, so no call queues.
_pool = ThreadPoolExecutor(max_workers=512)


def in_thread(function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    def call() -> T:
        try:
            return function(*arguments)
        finally:
            release_connection()

    return asyncio.get_running_loop().run_in_executor(_pool, call)


def on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
