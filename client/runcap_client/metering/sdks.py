"""Meters the OpenAI and Anthropic SDKs at their HTTP client, which every helper, retry and stream goes through."""

import json
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn, TypeVar

from runcap_metering import endpoints
from runcap_metering.requests import Request

from runcap_client.errors import RuncapError
from runcap_client.metering import reserving
from runcap_client.metering.attempt import Attempt, background
from runcap_client.metering.http import Provider
from runcap_client.metering.settings import Meter, refusal
from runcap_client.steps import Steps, await_steps, run_steps

Sdk = TypeVar("Sdk")

_BASE_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
# The Agents SDK turns any other error of a tool into a UserError. LangChain's agents retry any other, and then hide it.
_FRAMEWORK_ERRORS = {"agents.exceptions": "AgentsException", "langchain_core.exceptions": "ModelError"}


def metered(client: Sdk, meter: Meter) -> Sdk:
    sdk: Any = client
    if not (package := package_of(sdk)):
        raise TypeError(
            f"meter() takes an OpenAI or Anthropic client or a LangChain model, not a {type(sdk).__name__}. "
            "Meter the client that it is built from, or use call() instead."
        )
    if (getattr(sdk, "workload_identity", None) or {}).get("type") == "x509":  # it sends past its HTTP client
        raise TypeError("meter() cannot see the calls of a client with an X.509 identity. Use call() instead.")
    if not ((http := http_client_of(sdk)) and hasattr(sdk, "_prepare_request")):
        raise TypeError(f"meter() does not support this version of {package}. Install runcap-client[{package}].")
    # A client that was metered before counts by the new meter alone.
    http = http.inner if isinstance(http, _Proxy) else http
    http_class: type = type(http)
    base_error = getattr(sys.modules[package], _BASE_ERRORS[package])
    proxy = _combined(_AsyncProxy if hasattr(http, "aclose") else _SyncProxy, http_class)
    copy = type(sdk).with_options(sdk, http_client=proxy(http, meter, base_error, sdk._prepare_request))
    copy.copy = copy.with_options = partial(_metered_copy, copy, meter)
    if package == "openai":
        url = copy.websocket_base_url
        url = url.original if isinstance(url, _NoWebSockets) else url
        blocked = _combined(_NoWebSockets, type(sdk.base_url))(url)  # type: ignore[arg-type]
        copy.websocket_base_url = url if meter.allows("realtime") else blocked
    return copy  # type: ignore[no-any-return]


def _metered_copy(sdk: Any, meter: Meter, /, **options: Any) -> Any:
    """The options may replace the HTTP client or the WebSocket URL, which are what is metered."""
    return metered(type(sdk).with_options(sdk, **options), meter)


def http_client_of(sdk: object) -> Any:
    # The SDKs have no public way to get the HTTP client, or to sign a changed request for AWS (`_prepare_request`).
    # So the extras in pyproject.toml bound their versions.
    return getattr(sdk, "_client", None)


def packages_of(value: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def package_of(client: object) -> str | None:
    """None unless it is the client of an SDK that can be metered."""
    packages = packages_of(client)
    return next((name for name in _BASE_ERRORS if name in packages and hasattr(client, "with_options")), None)


def for_frameworks(error: type) -> Any:
    """A subclass that the frameworks which the program has imported will let through."""
    for module, name in _FRAMEWORK_ERRORS.items():
        if theirs := getattr(sys.modules.get(module), name, None):
            error = _combined(error, theirs)
    return error


def is_metered(http: object) -> bool:
    return isinstance(http, _Proxy)


@cache
def _combined(ours: type, theirs: type) -> Any:
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})


class _NoWebSockets:
    """Stands in for the URL of OpenAI's WebSockets, which go past the HTTP client. Any use of it is refused."""

    def __init__(self, original: object) -> None:
        self.original = original

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise refusal("realtime", "a WebSocket connection")

    def __repr__(self) -> str:
        return "<refused by Runcap>"


class _Proxy:
    """Combined with the class of the SDK's own HTTP client, because the SDKs check the type."""

    def __init__(self, inner: Any, meter: Meter, base_error: type, sign: Callable[[Any], Any]) -> None:
        self.inner = inner
        self._runcap = meter, base_error, sign

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __del__(self) -> None:
        """The connections are the original's, and may outlive this."""

    def _sending(self, request: Any, options: dict[str, Any]) -> Steps[Any]:
        meter, base_error, sign = self._runcap
        try:
            return (yield from _send(meter, Provider(self.inner, sign, request, options)))
        except RuncapError as error:
            # An SDK takes any error but its own kind for a lost connection, which it would retry and disguise.
            ours: type = type(error)
            passing = _combined(ours, for_frameworks(base_error))(*error.args)
            passing.__dict__.update(error.__dict__)
            raise passing from None


class _SyncProxy(_Proxy):
    def close(self) -> None:
        self.inner.close()

    def send(self, request: Any, **options: Any) -> Any:
        return run_steps(self._sending(request, options))


class _AsyncProxy(_Proxy):
    async def aclose(self) -> None:
        await self.inner.aclose()

    async def send(self, request: Any, **options: Any) -> Any:
        return await await_steps(self._sending(request, options))


def _send(meter: Meter, provider: Provider) -> Steps[Any]:
    method, url = provider.request.method, provider.request.url
    endpoint = endpoints.classify(method, url.path)
    if isinstance(endpoint, endpoints.Counted):
        run = meter.find_run()
        origin = f"{url.scheme}://{url.netloc.decode()}{endpoints.root_of(url.path)}"
        request = Request(endpoint.api, json.loads(provider.request.read() or b"{}"), origin, endpoint.model)
        known = meter.known(origin, request.model)
        call = yield from reserving.reserve(run, meter, request, known, provider)
        return (yield from Attempt(run, call, request, known, provider).send())
    if isinstance(endpoint, endpoints.Uncounted) and not meter.allows(endpoint.name):
        raise refusal(endpoint.name, f"{method} {url.path}")
    response = yield from provider.send()
    if isinstance(endpoint, endpoints.StoredResponse) and (attempt := background.get(endpoint.id)):
        yield from attempt.read_response(response, provider)
    return response
