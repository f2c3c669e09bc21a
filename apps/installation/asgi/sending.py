"""Sends a response. A slow reader holds no thread."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from apps.installation.asgi.receiving import Receive, seconds_allowed_for

logger = logging.getLogger(__name__)

Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Run = Callable[[Callable[[], Any]], Awaitable[Any]]

# An answer up to this size is handed to the server whole, and is not counted.
SMALL_ANSWER = 256 * 2**10
_CHUNK_BYTES = 64 * 2**10


async def send_response(response: Any, send: Send) -> None:
    await send(_start(response))
    await send({"type": "http.response.body", "body": response.content})


async def send_large_response(response: Any, send: Send) -> None:
    """Returns once the reader has taken nearly all of it, or has been too slow. Then the connection is cut."""
    content, response.content = response.content, b""
    response["Content-Length"] = len(content)
    began = asyncio.get_running_loop().time()
    await send(_start(response))
    try:
        for start in range(0, len(content), _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            async with asyncio.timeout_at(began + seconds_allowed_for(start)):
                await send({"type": "http.response.body", "body": content[start:end], "more_body": end < len(content)})
    except TimeoutError:
        logger.warning("An answer of %s bytes was not read in time.", len(content))


async def stream_response(response: Any, receive: Receive, send: Send, run: Run) -> None:
    """`run` makes each chunk, in any thread, so the response must not keep a database cursor open between them."""
    parts = iter(response)
    disconnected = asyncio.create_task(_disconnection(receive))
    try:
        await send(_start(response))
        while not disconnected.done() and (chunk := await run(lambda: _next_chunk(parts))):
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})
    finally:
        disconnected.cancel()
        await run(response.close)


def _start(response: Any) -> dict[str, Any]:
    headers = [(name.encode(), value.encode("latin-1")) for name, value in response.items()]
    headers += [(b"Set-Cookie", cookie.OutputString().encode()) for cookie in response.cookies.values()]
    return {"type": "http.response.start", "status": response.status_code, "headers": headers}


def _next_chunk(parts: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for part in parts:
        chunk += part
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
