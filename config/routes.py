"""Names a request for logs and metrics. The names come from the code: they are few, and no caller chooses them."""

import re
from functools import cache

from django.http import HttpRequest

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


def method_of(request: HttpRequest) -> str:
    return request.method if request.method in _METHODS else "other"


def route_of(request: HttpRequest) -> str:
    if request.resolver_match is None:
        return "/static" if request.path_info.startswith("/static/") else "unmatched"
    return _readable(request.resolver_match.route)


@cache
def _readable(route: str) -> str:
    # The Django admin has hundreds of routes and little traffic.
    return "/admin" if route.startswith("admin/") else "/" + re.sub(r"\(\?P(<\w+>)[^)]*\)", r"\1", route).strip("^/$")
