import os
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest
from django.template.response import SimpleTemplateResponse
from django.urls import get_resolver

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
_pages = get_wsgi_application()

from apps.core.database import release_connection  # noqa: E402 - these need the apps to be ready
from apps.installation.metrics.counting import counted  # noqa: E402
from apps.installation.overload import limit_concurrency  # noqa: E402

_FOR_PROGRAMS = ("/api/", "/healthz", "/readyz", "/metrics")
_LONGEST_REMEMBERED_PATH = 200

_resolve = get_resolver().resolve
_resolve_and_remember = lru_cache(maxsize=2048)(_resolve)


def _without_charset(content_type: str) -> str:
    """All is UTF-8. Django would read even the query in any codec that the header names, and crash on some."""
    media_type, *parameters = (part.strip() for part in content_type.split(";"))
    return "; ".join([media_type, *(each for each in parameters if each.lower().startswith("boundary="))])


def _call_view(request: HttpRequest) -> Any:
    path = request.path_info
    match = request.resolver_match = (_resolve if len(path) > _LONGEST_REMEMBERED_PATH else _resolve_and_remember)(path)
    response = match.func(request, *match.args, **match.kwargs)
    return response.render() if isinstance(response, SimpleTemplateResponse) else response


_answer_program = counted(limit_concurrency(convert_exception_to_response(_call_view)))  # type: ignore[arg-type]
_pages.get_response = counted(limit_concurrency(_pages.get_response))  # type: ignore[method-assign, assignment]
# Or the first report would load the prices while it holds its workspace's lock.
import_module("apps.prices.catalogue").providers()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if ";" in (content_type := environ.get("CONTENT_TYPE", "")):
        environ["CONTENT_TYPE"] = _without_charset(content_type)
    # Granian sends a list in one step, and anything else chunk by chunk through a channel.
    if environ["PATH_INFO"].startswith(_FOR_PROGRAMS):
        return [_serve_program(environ, start_response)]
    response = _pages(environ, start_response)
    if response.streaming:
        release_connection()  # a download may be slow
        return response
    body = [response.content]  # type: ignore[attr-defined]
    response.close()
    return body


def _serve_program(environ: WSGIEnvironment, start_response: StartResponse) -> bytes:
    """Without Django's middleware and signals, which are for pages and would cost more than the decision."""
    try:
        response: Any = _answer_program(WSGIRequest(environ))
    finally:
        release_connection()
    start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
    return bytes(response.content)
