"""The one place where Runcap connects to an address that a user chose. It follows no redirect and uses no proxy."""

import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import datetime
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self
from urllib.parse import unquote

from django.conf import settings
from django.utils.crypto import salted_hmac
from urllib3.util import Url, make_headers, parse_url

from apps.core.errors import Invalid

_NAT64 = ip_network("64:ff9b::/96")
_IPV6_UNICAST = ip_network("2000::/3")
# Python calls these global: protocol assignments, 6to4 relays, Azure's host agent, and 6to4 itself.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2002::/16")]
_NOT_ALLOWED = "is not a public address. The operator can allow it with RUNCAP_WEBHOOK_ALLOWED_NETWORKS."
_BODY_BYTES = 1000
_BODY_SECONDS = 1


class ResponseBody(NamedTuple):
    """The beginning of what a receiver said when it refused something."""

    text: str = ""
    # It came from the operator's own network, which is not a workspace's to read.
    is_private: bool = False

    @classmethod
    def of(cls, content: bytes, *, is_private: bool) -> Self:
        text = content[:_BODY_BYTES].decode(errors="replace").replace("\0", "").strip()  # PostgreSQL stores no NUL
        return cls(f"{text}…" if len(content) > _BODY_BYTES else text, is_private)


class Answer(NamedTuple):
    status: int
    body: ResponseBody  # empty for a 2xx
    retry_after: str


class NotSent(Exception):
    """Says why it did not arrive, in words for the delivery log."""

    def __init__(
        self,
        reason: str,
        status_code: int | None = None,
        body: ResponseBody | None = None,
        not_before: datetime | None = None,
    ) -> None:
        super().__init__(reason)
        self.status_code, self.body, self.not_before = status_code, body or ResponseBody(), not_before

    @property
    def receiver_is_down(self) -> bool:
        """There was no answer, or one that is about the receiver and not about what it was sent."""
        return self.not_before is not None or self.status_code in (None, 429, 502, 503, 504)


class Gone(NotSent):
    """The receiver answered 410, as Slack does for an archived channel. Trying again would not help."""


class Withheld(NotSent):
    """The receiver was not tried."""

    receiver_is_down = False


def may_reach(address: IPv4Address | IPv6Address) -> bool:
    return _is_public(address) or any(_unmapped(address) in network for network in settings.WEBHOOK_ALLOWED_NETWORKS)


def _unmapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    is_mapped = isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64)
    return IPv4Address(int(address) & 0xFFFFFFFF) if is_mapped else address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    address = _unmapped(address)
    if address.is_multicast or any(address in network for network in _NOT_PUBLIC):
        return False
    return address.is_global and (address.version == 4 or address in _IPV6_UNICAST)


def checked_url(text: str) -> Url:
    """Finds early the mistakes that it can. What a name resolves to is checked at each connection."""
    url = Url()
    with suppress(ValueError):
        url = parse_url(text)
    if url.scheme not in ("http", "https") or not url.host or url.port == 0 or not text.isprintable() or " " in text:
        raise Invalid("Give a URL that begins with https:// or http://, with no spaces.", attr="url")
    with suppress(ValueError):
        if not may_reach(address := ip_address(url.host.strip("[]"))):
            raise Invalid(f"{address} {_NOT_ALLOWED}", attr="url")
    return url


def without_secrets(url_text: str) -> str:
    """The URL's origin, with a fingerprint in place of the rest."""
    url = parse_url(url_text)
    origin = f"{url.scheme}://{url.netloc}"[:300]
    if not url.auth and url.request_uri == "/":
        return origin
    # Keyed, so that the trail shows a change of path and does not confirm a guess at it.
    return f"{origin}/… ({salted_hmac('webhook url', url_text, algorithm='sha256').hexdigest()[:8]})"


def post(url_text: str, body: bytes, headers: Mapping[str, str]) -> Answer:
    url = parse_url(url_text)
    host, secure = (url.host or "").strip("[]"), url.scheme == "https"
    headers = {**headers, "Host": url.netloc or "", **make_headers(basic_auth=url.auth and unquote(url.auth))}
    seconds = settings.WEBHOOK_TIMEOUT_SECONDS
    deadline = time.monotonic() + seconds
    try:
        with _connect(host, url.port or (443 if secure else 80), deadline) as plain, plain.dup() as handle:
            # A timeout starts again with each byte, so a receiver could otherwise drip its answer for ever.
            cut_off = threading.Timer(deadline - time.monotonic(), _cut, [handle])
            cut_off.daemon = True
            cut_off.start()
            try:
                with closing(HTTPConnection(host)) as connection:
                    plain.settimeout(seconds)
                    is_private = not _is_public(ip_address(plain.getpeername()[0]))
                    connection.sock = stream = _tls().wrap_socket(plain, server_hostname=host) if secure else plain
                    connection.request("POST", url.request_uri, body, headers)
                    with connection.getresponse() as response:
                        if time.monotonic() >= deadline:  # being cut off reads as the end of the headers
                            raise TimeoutError
                        content = b"" if 200 <= response.status < 300 else _read_start(response, stream, url)
                        said = ResponseBody.of(content, is_private=is_private)
                        return Answer(response.status, said, response.getheader("Retry-After", ""))
            finally:
                cut_off.cancel()
    except (OSError, HTTPException, UnicodeError) as error:
        late = time.monotonic() >= deadline or isinstance(error, TimeoutError)
        raise NotSent(f"No answer within {seconds:g} s." if late else _explain(error)) from None


def _read_start(response: HTTPResponse, stream: socket.socket, url: Url) -> bytes:
    """The status has decided already, so a body that is slow or broken is simply cut short."""
    content, deadline = b"", time.monotonic() + _BODY_SECONDS
    # Error pages often repeat the URL, whose path or query may be a password.
    secrets = [part.encode() for part in (url.path, url.query) if part and part != "/"]
    with suppress(OSError, HTTPException):
        while len(content) <= _BODY_BYTES + len(url.request_uri) and (left := deadline - time.monotonic()) > 0:
            stream.settimeout(left)
            if not (chunk := response.read1(_BODY_BYTES)):
                break
            content += chunk
    for secret in secrets:
        content = content.replace(secret, "…".encode())
    return content


def _connect(host: str, port: int, deadline: float) -> socket.socket:
    """The name is resolved once, and the very address that was checked is the one connected to."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    allowed = [(family, address) for family, *_, address in found if may_reach(ip_address(address[0]))]
    # What an internal name resolves to is not the user's to learn.
    failure: Exception = NotSent(f"{host} {_NOT_ALLOWED}")
    for tried, (family, address) in enumerate(allowed):
        candidate = socket.socket(family, socket.SOCK_STREAM)
        try:
            candidate.settimeout(max((deadline - time.monotonic()) / (len(allowed) - tried), 0.001))
            candidate.connect(address)
        except OSError as error:
            candidate.close()
            failure = error
        else:
            return candidate
    raise failure


def _cut(handle: socket.socket) -> None:
    with suppress(OSError):
        handle.shutdown(socket.SHUT_RDWR)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The certificate was refused: {error.verify_message}"[:200]
    if isinstance(error, ssl.SSLError):
        return "The TLS handshake failed."
    if isinstance(error, socket.gaierror | UnicodeError):
        return "The host name does not resolve."
    if isinstance(error, OSError):
        return f"{error.strerror or 'The connection was closed'}."
    return "The answer was not HTTP."
