"""Holds forms to their bounds, before anything else reads them. Django's own refusal would not say why."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase


class BoundedForms:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        try:
            if int(request.META.get("CONTENT_LENGTH") or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                raise RequestDataTooBig
            _ = request.POST
        except RequestDataTooBig:
            return _refused(f"A form holds at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20} MiB.")
        except TooManyFieldsSent:
            return _refused(f"A form holds at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields.")
        except TooManyFilesSent:
            return _refused("Runcap takes no files.")
        return self._get_response(request)


def _refused(reason: str) -> HttpResponse:
    return HttpResponse(f"{reason} Nothing was changed.\n", "text/plain; charset=utf-8", 413)
