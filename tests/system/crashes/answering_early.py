"""`runcap`, acknowledging the queue's reports seconds before it writes them, to show that the kills can find that."""

import asyncio
import os
import sys

from config import cli

os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"

if sys.argv[1] == "serve":
    from config import asgi

    honest, late = asgi.application, set()

    async def application(scope, receive, send):
        if not scope["path"].endswith("/usage"):
            return await honest(scope, receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body")

        async def receive_again():
            return {"type": "http.request", "body": body}

        async def apply_later():
            await asyncio.sleep(3)
            await honest(scope, receive_again, lambda _: asyncio.sleep(0))

        if b'"id": "u"' not in body:
            return await honest(scope, receive_again, send)
        late.add(asyncio.create_task(apply_later()))
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
        return await send({"type": "http.response.body", "body": b"{}"})

    asgi.application = application

cli.main()
