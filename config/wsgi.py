import os
from collections.abc import Iterable
from importlib import import_module
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django import db
from django.core import signals
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
_pages = get_wsgi_application()

from apps.installation.metrics.counting import counted  # noqa: E402 - these need the apps to be ready
from apps.installation.overload import in_turn  # noqa: E402


class HandlerWithoutMiddleware(WSGIHandler):
    """For callers that are programs: sessions, CSRF and the rest would cost more than the decision."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


_api = HandlerWithoutMiddleware()
for _handler in (_api, _pages):
    _handler.get_response = counted(in_turn(_handler.get_response))  # type: ignore[method-assign, assignment]
# Or the first report would load the prices while it holds its workspace's lock.
import_module("apps.prices.catalogue").providers()
# A request gives its connection back when it finishes, so at the start of the next there is none to look after.
signals.request_started.disconnect(db.reset_queries)
signals.request_started.disconnect(db.close_old_connections)


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    for_programs = environ["PATH_INFO"].startswith(("/api/", "/healthz", "/readyz", "/metrics"))
    response = (_api if for_programs else _pages)(environ, start_response)
    if response.streaming:
        return response
    # Granian sends a list in one step, and anything else chunk by chunk through a channel.
    body = [response.content]  # type: ignore[attr-defined]
    response.close()
    return body
