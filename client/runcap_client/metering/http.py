"""The steps that go to the provider, through an SDK's own httpx client."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from runcap_client.states import Json
from runcap_client.steps import Step, Steps

_REMADE_HEADERS = ("content-length", "transfer-encoding")
_AWS_SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")


class Provider:
    """Sends one of the SDK's requests, and others that are made from it and carry its credentials."""

    def __init__(self, http: Any, sign: Callable[[Any], Any], request: Any, options: Json) -> None:
        self.request = request
        self.is_async = hasattr(http, "aclose")
        self.is_streaming = bool(options.get("stream"))
        self._http, self._sign, self._options = http, sign, options

    def send(self, content: bytes | None = None) -> Steps[Any]:
        """As the SDK wrote it, or with another body."""
        request = self.request if content is None else (yield from self._remade(self.request.url, content))
        return (yield _step(self._http.send, request, **self._options))

    def fetch(self, path: str, body: Json | None = None) -> Steps[tuple[int, Json]]:
        """An optional request, which never raises. Returns the status, or 0 if there was no response, and the JSON."""
        status, answer = 0, {}
        with suppress(Exception):
            url = self.request.url.copy_with(path=path)
            request = yield from self._remade(url, None if body is None else json.dumps(body).encode())
            # With the original's key, the provider could replay the original's response.
            request.headers.pop("idempotency-key", None)
            response = yield _step(self._http.send, request, **self._options | {"stream": False})
            status = response.status_code
            answer = dict(response.json()) if response.is_success else {}
        return status, answer

    @property
    def is_closed(self) -> bool:
        return bool(self._http.is_closed)

    def shares_client_with(self, other: "Provider") -> bool:
        return self._http is other._http

    def _remade(self, url: Any, content: bytes | None) -> Steps[Any]:
        old = self.request
        is_signed = old.headers.get("authorization", "").startswith("AWS4-")
        dropped = _REMADE_HEADERS + _AWS_SIGNATURE_HEADERS * is_signed
        headers = [(name, value) for name, value in old.headers.raw if name.decode().lower() not in dropped]
        method = "GET" if content is None else "POST"
        request = type(old)(method, url, headers=headers, content=content, extensions=old.extensions)
        if is_signed:  # the signature covers the body
            yield _step(self._sign, request)
        return request


def read(response: Any) -> Step:
    return Step(response.read, response.aread)


def _step(method: Callable[..., Any], *arguments: Any, **options: Any) -> Step:
    """For a method that blocks in a blocking client, and is a coroutine in an asyncio one."""
    call = partial(method, *arguments, **options)
    return Step(call, call)


def is_stream(response: Any, *, was_asked_for: bool) -> bool:
    """Compatible servers are careless with the content type."""
    kind = response.headers.get("content-type", "")
    return bool(response.is_success) and (was_asked_for or "event" in kind)


def is_refusal(status: int) -> bool:
    """After a timeout, a gateway's error or a crash, the model may have done the work."""
    return status in (503, 529) or (300 <= status < 500 and status not in (408, 499))


def was_never_sent(error: BaseException) -> bool:
    """By the class's name, because the SDKs use either httpx or httpx2."""
    return type(error).__name__ in ("ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol")
