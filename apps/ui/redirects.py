"""Redirects in answer to htmx. The browser would follow one unseen, and htmx would put a whole page inside this one."""

from collections.abc import Callable

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect

from apps.ui.forms import beside_the_button


class HtmxRedirects:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self._get_response(request)
        if "HX-Request" not in request.headers or not isinstance(response, HttpResponseRedirect):
            return response
        if request.method == "POST" and response.url == redirect_to_login(request.get_full_path()).url:
            return beside_the_button("You have been signed out.", 401)  # leaving would lose what was typed
        response.status_code, response["HX-Redirect"] = 204, response.url
        del response["Location"]
        return response
