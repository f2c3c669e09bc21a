"""The server's ASGI application, in this process. Its views run in other threads, so the test has to commit."""

import asyncio
import threading
from contextlib import contextmanager

import httpx

from apps.installation.asgi.handler import Handler


class Front:
    def __init__(self, loop):
        self.loop = loop
        transport = httpx.ASGITransport(Handler())
        self._http = httpx.AsyncClient(transport=transport, base_url="http://localhost")

    def send(self, key, method, path, **options):
        """Returns a future of the response. A path is under /api/v1 if there is a key."""
        headers = options.pop("headers", {}) | ({"Authorization": f"Bearer {key}"} if key else {})
        request = self._http.request(method, f"/api/v1{path}" if key else path, headers=headers, **options)
        return asyncio.run_coroutine_threadsafe(request, self.loop)

    def status(self, key, method, path, **options):
        return self.send(key, method, path, **options).result(60).status_code


@contextmanager
def running_front():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def finish():
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    try:
        yield Front(loop)
    finally:
        asyncio.run_coroutine_threadsafe(finish(), loop).result(60)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
