"""The asynchronous front of the web server. All waiting happens here, and the views get a thread only to work.

The API and the health checks skip Django's middleware and signals, which are for pages and cost more than a decision.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from time import perf_counter
from typing import Any

import msgspec
from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.core.handlers.exception import response_for_exception
from django.http import HttpRequest, HttpResponse
from django.template.response import SimpleTemplateResponse
from django.urls import Resolver404, ResolverMatch, get_resolver

from apps.core.api.errors import error_body
from apps.core.deferred import DeferredResponse
from apps.core.errors import Refusal
from apps.core.threads import in_thread
from apps.engine.api import CommandView
from apps.installation.asgi.limiter import Caller, ConcurrencyLimiter, Overloaded
from apps.installation.asgi.receiving import SMALL_BODY, BodyTimeout, IncomingBody, Receive
from apps.installation.asgi.sending import SMALL_ANSWER, Send, send_large_response, send_response, stream_response
from apps.installation.metrics.counting import request_recorder
from apps.workspaces.authentication import recognise_key

_MONITORING = ("/healthz", "/readyz", "/metrics")
_LONGEST_REMEMBERED_PATH = 200
# Made once, since a flood needs thousands a second.
_REFUSALS: dict[type[Refusal], bytes] = {
    kind: msgspec.json.encode(error_body(kind())) for kind in (Overloaded, BodyTimeout)
}


class Handler(BaseHandler):
    def __init__(self) -> None:
        self.load_middleware()
        self._record = request_recorder()
        self._resolve_and_remember = lru_cache(maxsize=2048)(get_resolver().resolve)
        self._limiters = {
            name: ConcurrencyLimiter(name, limit=limit, limit_per_group=per_group, timeout_seconds=timeout)
            for name, (limit, per_group, timeout) in settings.CONCURRENCY_LIMITS.items()
        }

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        began, file = perf_counter(), BytesIO()
        request = ASGIRequest(_without_charset(scope), file)
        path = request.path_info
        caller = _caller_of(request)
        body = IncomingBody(request, file, receive, self._limiters["large bodies"], caller)
        try:
            if path.startswith("/api/"):
                response = await self._answer_api(request, body, caller)
            elif path.startswith(_MONITORING):
                response = await self._run("monitoring", caller, self._call_view, request)
            else:
                async with body:
                    response = await self._run("pages", caller, self._call_page, request)
        except RequestAborted:
            response = HttpResponse(status=400)  # nobody is left to read it
        except (Overloaded, BodyTimeout) as refusal:
            response = _refused(type(refusal), as_json=path.startswith("/api/"))
        self._record(request, response, perf_counter() - began)
        if response.streaming:
            await stream_response(response, receive, send, partial(self._run, "resumed", caller))
        elif len(response.content) <= SMALL_ANSWER:
            await send_response(response, send)
        else:
            await self._send_large(request, caller, response, send)

    async def _send_large(self, request: HttpRequest, caller: Caller, response: Any, send: Send) -> None:
        try:
            # Counting a larger one as the largest body leaves it room within a workspace's share.
            size = min(len(response.content), settings.DATA_UPLOAD_MAX_MEMORY_SIZE)
            async with self._limiters["large answers"].hold(caller, size):
                await send_large_response(response, send)
        except Overloaded:
            if request.method == "GET":
                await send_response(_refused(Overloaded, as_json=request.path_info.startswith("/api/")), send)
            else:  # it may have changed something
                await send_large_response(response, send)

    async def _answer_api(self, request: HttpRequest, body: IncomingBody, caller: Caller) -> Any:
        async with body:
            if request.method == "POST" and (view := self._command_view(request)):
                async with self._limiters["commands"].hold(caller):
                    # These views only decode the body and queue it, which is quicker than a move to a thread.
                    if view.is_quick and body.size <= SMALL_BODY and hasattr(request, "key_access"):
                        response = self._call_view(request)
                    else:
                        response = await self._run("commands being read", caller, self._call_view, request)
                    if isinstance(response, DeferredResponse):
                        response = await self._resume(request, caller, response)
            else:
                response = await self._run("API requests", caller, self._call_view, request)
        while isinstance(response, DeferredResponse):
            response = await self._resume(request, caller, response)
        return response

    async def _resume(self, request: HttpRequest, caller: Caller, deferred: DeferredResponse) -> Any:
        try:
            step = partial(deferred.on_result, await deferred.pending.aresult())
        except Exception as error:
            step = partial(deferred.on_error, error)
        if deferred.pending.resumes_in_thread:
            return await self._run("resumed", caller, _rendered, request, step)
        return _rendered(request, step)

    async def _run(self, limiter: str, caller: Caller, function: Callable[..., Any], *arguments: Any) -> Any:
        async with self._limiters[limiter].hold(caller):
            return await in_thread(function, *arguments)

    def _resolve(self, request: HttpRequest) -> ResolverMatch:
        if request.resolver_match is None:
            remember = len(request.path_info) <= _LONGEST_REMEMBERED_PATH
            resolve = self._resolve_and_remember if remember else get_resolver().resolve
            request.resolver_match = resolve(request.path_info)
        return request.resolver_match

    def _command_view(self, request: HttpRequest) -> type[CommandView] | None:
        with suppress(Resolver404):
            view: type = getattr(self._resolve(request).func, "view_class", object)
            return view if issubclass(view, CommandView) else None
        return None

    def _call_view(self, request: HttpRequest) -> Any:
        def call() -> Any:
            match = self._resolve(request)
            return match.func(request, *match.args, **match.kwargs)

        return _rendered(request, call)

    def _call_page(self, request: HttpRequest) -> Any:
        signals.request_started.send(sender=type(self))
        response = self.get_response(request)
        if not response.streaming:
            response.close()
        return response


def _rendered(request: HttpRequest, get_response: Callable[[], Any]) -> Any:
    try:
        response = get_response()
        return response.render() if isinstance(response, SimpleTemplateResponse) else response
    except Exception as error:
        return response_for_exception(request, error)


def _caller_of(request: HttpRequest) -> Caller:
    path = request.path_info
    if path.startswith("/api/"):
        return Caller(recognise_key(request) or "unknown keys", request.META.get("HTTP_AUTHORIZATION"))
    if path.startswith(_MONITORING):
        return Caller(next(each for each in _MONITORING if path.startswith(each)), None)
    return Caller("browsers", request.COOKIES.get(settings.SESSION_COOKIE_NAME))


def _without_charset(scope: Mapping[str, Any]) -> Mapping[str, Any]:
    """All is UTF-8. Django would read even the query in any codec that the header names, and crash on some."""
    headers = scope["headers"]
    for index, (name, value) in enumerate(headers):
        if name == b"content-type" and b";" in value:
            media_type, *parameters = (part.strip() for part in value.split(b";"))
            boundary = (each for each in parameters if each.lower().startswith(b"boundary="))
            headers[index] = name, b"; ".join([media_type, *boundary])
    return scope


def _refused(kind: type[Refusal], *, as_json: bool) -> HttpResponse:
    headers = {"Retry-After": "1"} if kind.status == 503 else {"Connection": "close"}
    if as_json:
        return HttpResponse(_REFUSALS[kind], "application/json", kind.status, headers=headers)
    return HttpResponse(kind.detail, "text/plain; charset=utf-8", kind.status, headers=headers)
