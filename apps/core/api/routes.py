from typing import Any

from django.urls import URLPattern, path
from django.urls.converters import StringConverter
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.core.errors import NotFound

ID_PATTERN = r"[A-Za-z0-9._:-]{1,128}"


class IdConverter(StringConverter):
    """A slug or a caller's id. Anything else names nothing, and never reaches the database."""

    # Browsers and HTTP libraries resolve "." and ".." in a path, even if encoded. So these two get a "~" in front.
    regex = rf"{ID_PATTERN}|~\.\.?"

    def to_python(self, value: str) -> str:
        return value.removeprefix("~")

    def to_url(self, value: str) -> str:
        return f"~{value}" if value in (".", "..") else value


def with_optional_slash(routes: list[Any]) -> list[URLPattern]:
    return [*routes, *(path(f"{route.pattern}/", route.callback) for route in routes)]


class UnknownPath(APIView):
    authentication_classes = []
    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        raise NotFound("There is no such path. /api/v1/schema lists them all.")
