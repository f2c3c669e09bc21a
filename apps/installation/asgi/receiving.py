"""Reads a request's body before any view sees it, within a deadline and a bound on the bytes in flight."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.http import HttpRequest

from apps.core.errors import Refusal
from apps.installation.asgi.limiter import Caller, ConcurrencyLimiter, Overloaded

logger = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[Mapping[str, Any]]]

# A body up to this size costs less than its connection does, and is not counted.
SMALL_BODY = 16 * 2**10
_SLOWEST_BYTES_PER_SECOND = 64 * 2**10
_MOST_DISCARDED = 48 * 2**20


def seconds_allowed_for(size: int) -> float:
    return settings.BODY_TIMEOUT_SECONDS + size / _SLOWEST_BYTES_PER_SECOND


class BodyTimeout(Refusal):
    status = 408
    code = "request_timeout"
    detail = "The request's body arrived too slowly. Nothing was changed."


class IncomingBody:
    """`async with` reads it into the request. Its bytes count against the limit until the block ends."""

    def __init__(
        self, request: HttpRequest, file: BytesIO, receive: Receive, limiter: ConcurrencyLimiter, caller: Caller
    ) -> None:
        self._meta, self._file, self._receive = request.META, file, receive
        self._limiter, self._caller = limiter, caller
        self._held = self.size = 0
        self._has_more = True

    async def __aenter__(self) -> None:
        largest = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        chunked = "HTTP_TRANSFER_ENCODING" in self._meta
        # The server has checked the header. Of a body that is too large, the view needs only the length to refuse it.
        expected = largest + 1 if chunked else int(self._meta.get("CONTENT_LENGTH") or 0)
        if not expected:
            return
        if expected > largest and not chunked:
            if "HTTP_EXPECT" not in self._meta:  # else the sender waits to be asked for it
                await self._discard_rest()
            return
        try:
            await self._read(expected)
            if self.size > largest:
                await self._discard_rest()
        except BaseException:
            await self.__aexit__()
            raise
        self._file.seek(0)
        if chunked:
            self._meta["CONTENT_LENGTH"] = str(self.size)

    async def __aexit__(self, *_: object) -> None:
        self._file.close()
        if self._held:
            self._limiter.release(self._caller, self._held)

    async def _read(self, expected: int) -> None:
        loop = asyncio.get_running_loop()
        began, refusal = loop.time(), None
        try:
            async with asyncio.timeout_at(began + settings.BODY_TIMEOUT_SECONDS) as deadline:
                while self._has_more and self.size < expected:
                    self.size += len(chunk := await self._next_chunk())
                    if self.size > SMALL_BODY:
                        allowed = seconds_allowed_for(self.size)
                        deadline.reschedule(began + allowed)
                        if not (self._held or refusal):
                            deadline.reschedule(None)  # the wait for room is not the sender's doing
                            refusal = await self._make_room(expected)
                            deadline.reschedule((began := loop.time()) + allowed)
                    # A refused body is read to its end too, or its sender would get a reset and not the answer.
                    if not refusal:
                        self._file.write(chunk)
        except TimeoutError:
            logger.warning("A request's body stalled after %s bytes.", self.size)
            raise BodyTimeout from None
        if refusal:
            raise refusal

    async def _discard_rest(self) -> None:
        """Many clients read no answer until they have sent all, and would take a reset for an outage."""
        discarded = 0
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.BODY_TIMEOUT_SECONDS):
                while self._has_more and discarded < _MOST_DISCARDED:
                    discarded += len(await self._next_chunk())

    async def _next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] != "http.request":
            raise RequestAborted
        self._has_more = message.get("more_body", False)
        return bytes(message.get("body", b""))

    async def _make_room(self, amount: int) -> Overloaded | None:
        try:
            await self._limiter.acquire(self._caller, amount)
        except Overloaded as refusal:
            return refusal
        self._held = amount
        return None
