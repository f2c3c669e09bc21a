"""HTTP to one server. Every request carries the caller's id, so any of them may be sent again."""

import json
import os
import random
import ssl
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import exceptions

from runcap_client.errors import ApiError, Busy, Conflict, RuncapError, SetupError, Unreachable
from runcap_client.states import Json

_CONNECT_SECONDS = 3
_READ_SECONDS = 15
# A dropped connection is not yet an outage.
_RECONNECT_PAUSES = (0.05, 0.25, 0.7)
_FIRST_BUSY_PAUSE = 0.25


class ApiResponse(NamedTuple):
    body: Json
    retry_after: float


class Transport:
    def __init__(self, url: str, key: str) -> None:
        try:
            parts = urllib3.util.parse_url(url)
        except exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth or parts.query:
            raise SetupError("Set RUNCAP_URL to the server's address, as in https://runcap.example.com.")
        if not (key and key.isascii() and key.isprintable()):
            raise SetupError("Set RUNCAP_KEY to an API key.")
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._pools: dict[int, urllib3.PoolManager] = {}

    def request(
        self,
        method: str,
        path: str,
        body: Json | None,
        *,
        retry_seconds: float,
        wait: float = 0,
        reconnect: bool = True,
    ) -> ApiResponse:
        """Retries a busy server for `retry_seconds`. `wait` is how long a long poll may take."""
        content = None if body is None else json.dumps(body, allow_nan=False, separators=(",", ":")).encode()
        deadline = time.monotonic() + retry_seconds
        reconnect_pauses, busy_pause = iter(_RECONNECT_PAUSES if reconnect else ()), _FIRST_BUSY_PAUSE
        while True:
            try:
                return self._attempt(method, path, content, wait)
            except Unreachable:
                if (pause := next(reconnect_pauses, None)) is None or time.monotonic() > deadline:
                    raise
            except Busy:
                pause, busy_pause = busy_pause * random.uniform(1, 2), min(2 * busy_pause, 4)
                if time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)

    def close(self) -> None:
        self._pool().clear()

    def _attempt(self, method: str, path: str, content: bytes | None, wait: float) -> ApiResponse:
        try:
            response = self._pool().urlopen(
                method,
                f"{self.url}/api/v1{path}",
                body=content,
                headers=self._headers,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=_READ_SECONDS + wait),
                retries=False,
                redirect=False,
            )
        except exceptions.HTTPError as error:
            cause = error.__cause__ or error.__context__ or error
            if isinstance(error, exceptions.ReadTimeoutError):  # it took the connection, so it may be overloaded
                raise Busy(f"Runcap at {self.url} did not answer in time.") from None
            if isinstance(error, exceptions.SSLError) and not isinstance(cause, ssl.SSLEOFError):
                raise SetupError(f"There is no secure connection to {self.url}: {error}") from None
            raise Unreachable(f"Runcap cannot be reached at {self.url}: {cause}.") from None
        return self._read(response)

    def _read(self, response: urllib3.BaseHTTPResponse) -> ApiResponse:
        status, body = response.status, None
        with suppress(ValueError):
            body = json.loads(response.data or b"{}")
        if 200 <= status < 300 and isinstance(body, dict):
            retry_after = response.headers.get("Retry-After", "")
            return ApiResponse(body, int(retry_after) if retry_after.isdecimal() else 0)
        raise self.error_for(status, body)

    def error_for(self, status: int, body: Any) -> RuncapError:
        try:
            problem = (body or {})["errors"][0]
            code, detail, attr = problem["code"], problem["detail"], problem["attr"]
        except (LookupError, TypeError):  # a proxy's own page
            code, detail, attr = "", f"{self.url} answered {status}, and not as Runcap does.", None
        if code == "busy" or status in (408, 429):
            return Busy(detail)
        if status in (502, 503, 504):
            return Unreachable(detail)
        if not code and status < 500 and status != 413:  # a proxy's 413 is about this request alone
            return SetupError(f"{detail} Check RUNCAP_URL.")
        return (Conflict if status == 409 else ApiError)(f"{attr}: {detail}" if attr else detail, status, code, attr)

    def _pool(self) -> urllib3.PoolManager:
        # A forked process must not share its parent's connections.
        return self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), self._new_pool())

    def _new_pool(self) -> urllib3.PoolManager:
        server = urlsplit(self.url)
        proxy = getproxies().get(server.scheme)
        if not proxy or proxy_bypass(server.netloc):
            return urllib3.PoolManager(maxsize=32)
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        credentials = urllib3.util.parse_url(proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=credentials and unquote(credentials))
        return urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=32)
