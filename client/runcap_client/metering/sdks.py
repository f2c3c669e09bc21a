"""Meters the OpenAI and Anthropic SDKs at their HTTP client, which every helper, retry and stream goes through."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from runcap_client.answers import Json
from runcap_client.calls import Format
from runcap_client.errors import RuncapError
from runcap_client.metering import requests
from runcap_client.metering.exchange import Exchange
from runcap_client.metering.streams import Tap
from runcap_client.threads import in_thread

if TYPE_CHECKING:
    from runcap_client.runs import Run

Sdk = TypeVar("Sdk")

_BASE_ERRORS: dict[Format, str] = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
_USAGE_ADDED = "runcap_usage_added"


def metered(client: Sdk, run: "Run", step: str | None, estimate: requests.Estimator | None) -> Sdk:
    sdk: Any = client
    packages = {kind.__module__.partition(".")[0] for kind in type(sdk).__mro__}
    format = next((name for name in _BASE_ERRORS if name in packages), None)
    if format is None or not hasattr(sdk, "with_options"):
        raise TypeError(f"meter() takes an OpenAI or Anthropic client, not a {type(sdk).__name__}. Use call() instead.")
    if (getattr(sdk, "workload_identity", None) or {}).get("type") == "x509":  # it sends past its HTTP client
        raise TypeError("meter() cannot see the calls of a client with an X.509 identity. Use call() instead.")
    # A client that was metered for another run counts for this one alone.
    http = sdk._client.inner if isinstance(sdk._client, _Proxy) else sdk._client
    theirs: type = type(http)
    proxy = _combined(_AsyncProxy if hasattr(http, "aclose") else _SyncProxy, theirs)
    copy: Sdk = sdk.with_options(http_client=proxy(http, _Meter(run, format, step, estimate)))
    return copy


@cache
def _combined(ours: type, theirs: type) -> Any:
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})


class _Meter(NamedTuple):
    run: "Run"
    format: Format
    step: str | None
    estimate: requests.Estimator | None

    def meters(self, request: Any) -> bool:
        return request.method == "POST" and requests.model_in_path(self.format, request.url.path) is not None

    def reserve(self, request: Any) -> Exchange:
        path, body = request.url.path, json.loads(request.read() or b"{}")
        model = body.get("model") or requests.model_in_path(self.format, path) or "unnamed"
        output = requests.most_output(path, body)
        tokens = self.estimate(body) if self.estimate else requests.most_input(body) + output
        tap = Tap(choices=requests.choices(body), hide_usage=_USAGE_ADDED in request.extensions)
        return Exchange(self.run.call(model, tokens, step=self.step), self.format, output, tap)

    @contextmanager
    def errors_unwrapped(self) -> Iterator[None]:
        """An SDK takes any error but its own kind for a lost connection, which it would retry and disguise."""
        try:
            yield
        except RuncapError as error:
            ours: type = type(error)
            passing = _combined(ours, getattr(sys.modules[self.format], _BASE_ERRORS[self.format]))(*error.args)
            passing.__dict__.update(error.__dict__)
            raise passing from None


def _asking_for_usage(body: Json) -> Json | None:
    """A Chat Completions stream has no usage unless it is asked for."""
    options = body.get("stream_options") or {}
    if body.get("stream") and not options.get("include_usage"):
        return body | {"stream_options": options | {"include_usage": True}}
    return None


def _is_stream(response: Any) -> bool:
    return bool(response.is_success) and "json" not in response.headers.get("content-type", "")


class _Proxy:
    """Combined with the class of the SDK's own HTTP client, because the SDKs check the type."""

    def __init__(self, inner: Any, meter: _Meter) -> None:
        self.inner = inner
        self.meter = meter

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __del__(self) -> None:
        """The connections are the original's, and may outlive this."""

    def build_request(self, method: str, url: Any, **options: Any) -> Any:
        # Here rather than when sending, by which time the request may have been signed.
        request = self.inner.build_request(method, url, **options)
        if self.meter.meters(request) and request.url.path.endswith("/completions"):
            content = request.read()
            if b'"stream"' in content and (body := _asking_for_usage(json.loads(content))):
                options |= {"json": body, "content": None}
                request = self.inner.build_request(method, url, **options)
                request.extensions[_USAGE_ADDED] = True
        return request


class _SyncProxy(_Proxy):
    def close(self) -> None:
        self.inner.close()

    def send(self, request: Any, **options: Any) -> Any:
        if not self.meter.meters(request):
            return self.inner.send(request, **options)
        with self.meter.errors_unwrapped():
            exchange = self.meter.reserve(request)
        try:
            response = self.inner.send(request, **options)
            if _is_stream(response):
                exchange.follow(response)
                return response
            if response.is_success:
                response.read()
        except BaseException as error:
            exchange.failed(error)
            raise
        exchange.answered(response)
        return response


class _AsyncProxy(_Proxy):
    async def aclose(self) -> None:
        await self.inner.aclose()

    async def send(self, request: Any, **options: Any) -> Any:
        if not self.meter.meters(request):
            return await self.inner.send(request, **options)
        with self.meter.errors_unwrapped():
            exchange = await in_thread(partial(self.meter.reserve, request), undo=Exchange.release)
        try:
            response = await self.inner.send(request, **options)
            if _is_stream(response):
                exchange.follow_async(response)
                return response
            if response.is_success:
                await response.aread()
        except BaseException as error:
            await in_thread(partial(exchange.failed, error))
            raise
        await in_thread(partial(exchange.answered, response))
        return response
