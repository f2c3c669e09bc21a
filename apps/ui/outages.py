"""What any page answers when the database cannot be used."""

import logging
import sys

from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import defaults

from apps.core.database import as_outage
from apps.core.errors import Busy, DiskFull, Unavailable

logger = logging.getLogger(__name__)


def outage_page(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """None if the error is of another kind."""
    outage = as_outage(error) if isinstance(error, Error) else error
    if not isinstance(outage, Busy | Unavailable):
        return None
    logger.warning("Answering %s: %s", outage.code, error)
    response = render(request, "503.html", {"disk_is_full": isinstance(outage, DiskFull)}, status=outage.status)
    response["Retry-After"] = "1"
    return response


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's last resort, which the sign-in pages and the middleware reach."""
    return outage_page(request, sys.exception()) or defaults.server_error(request)
