"""Wraps a streamed httpx response, to read its usage on the way to the SDK.

Every way of reading an httpx response goes through `iter_bytes`, which has undone any compression. A caller may stop
reading without closing it, as `break` does. The provider keeps writing, and the reservation holds up the caller's next
call. So a stream that is idle is drained in the background. Its events are kept, in case the caller returns.
"""

import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from runcap_metering.streams import StreamReader

from runcap_client.threads import in_thread

_IDLE_SECONDS = 1.0


class _Stream:
    def __init__(self, reader: StreamReader, report: Callable[[], None], abandon: Callable[[], None]) -> None:
        self._reader, self._report, self._abandon = reader, report, abandon
        self._events: deque[bytes] = deque()
        self._error: Exception | None = None
        self._is_over = self._is_reported = self._is_draining = False
        self._idle_since: float | None = time.monotonic()

    def drain_if_idle(self) -> None:
        """It returns at once, and any thread may call it."""
        idle = time.monotonic() - self._idle_since if self._idle_since else 0
        if idle > _IDLE_SECONDS and not (self._is_over or self._is_draining):
            self._is_draining = True
            self._start_draining()

    @property
    def _is_settled(self) -> bool:
        """False while another thread or task may be sending the report, which the caller must wait for."""
        return self._is_over or not self._reader.response.is_whole

    def _start_draining(self) -> None:
        raise NotImplementedError

    def _feed(self, chunk: bytes | None) -> bool:
        """None is the end of the stream. Returns whether to report now, before the caller gets the last event."""
        self._events.append(self._reader.rest() if chunk is None else self._reader.feed(chunk))
        response = self._reader.response
        is_due = not self._is_reported and (response.is_whole if chunk is None else response.ended)
        self._is_reported |= is_due
        return is_due

    def _end(self, error: Exception | None = None) -> None:
        self._error = self._error or error
        self._is_over = True
        self._abandon()  # of no effect once it is reported

    def _closing(self) -> None:
        if not self._reader.response.is_whole:  # httpx also closes a finished stream, just before it is reported
            self._abandon()


class BlockingStream(_Stream):
    def wrap(self, response: Any) -> None:
        self._chunks, self._close, self._lock = response.iter_bytes(), response.close, threading.Lock()
        response.iter_bytes, response.close = self._iter_bytes, self._abandon_and_close

    def _abandon_and_close(self) -> None:
        self._closing()
        self._close()

    def _iter_bytes(self, chunk_size: int | None = None) -> Iterator[bytes]:
        try:
            while True:
                self._idle_since = None
                if not (self._events and self._is_settled):
                    with self._lock:
                        if not self._events:
                            self._read_chunk()
                events = self._events.popleft() if self._events else None
                self._idle_since = time.monotonic()
                if events is None:
                    break
                yield events
        finally:
            self._end()
        if self._error:
            raise self._error

    def _read_chunk(self) -> None:
        if self._is_over:
            return
        try:
            chunk = next(self._chunks, None)
        except Exception as error:
            self._end(error)
            return
        if self._feed(chunk):
            self._report()
        if chunk is None:
            self._end()

    def _start_draining(self) -> None:
        def read_all() -> None:
            while not self._is_over:
                with self._lock:
                    self._read_chunk()

        threading.Thread(target=read_all, name="runcap-stream", daemon=True).start()


class AsyncStream(_Stream):
    def wrap(self, response: Any) -> None:
        import asyncio

        self._chunks, self._close, self._lock = response.aiter_bytes(), response.aclose, asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        response.aiter_bytes, response.aclose = self._aiter_bytes, self._abandon_and_close

    async def _abandon_and_close(self) -> None:
        self._closing()
        await self._close()

    async def _aiter_bytes(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        try:
            while True:
                self._idle_since = None
                if not (self._events and self._is_settled):
                    async with self._lock:
                        if not self._events:
                            await self._read_chunk()
                events = self._events.popleft() if self._events else None
                self._idle_since = time.monotonic()
                if events is None:
                    break
                yield events
        finally:
            self._end()
        if self._error:
            raise self._error

    async def _read_chunk(self) -> None:
        if self._is_over:
            return
        try:
            chunk = await anext(self._chunks, None)
        except Exception as error:
            self._end(error)
            return
        if self._feed(chunk):
            await in_thread(self._report)
        if chunk is None:
            self._end()

    def _start_draining(self) -> None:
        async def read_all() -> None:
            while not self._is_over:
                async with self._lock:
                    await self._read_chunk()

        def start() -> None:
            self._task = self._loop.create_task(read_all())

        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(start)
        if not self._loop.is_running():  # nothing is there to read it
            self._abandon()
