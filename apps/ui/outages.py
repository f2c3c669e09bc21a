"""What any page answers when the database cannot be used."""

import logging
import sys

from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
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
    # Without the request, whose person would be looked up in the database.
    page = render_to_string("503.html", {"disk_is_full": isinstance(outage, DiskFull)})
    return HttpResponse(page, status=outage.status, headers={"Retry-After": "1"})


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's last resort, which the sign-in pages and the middleware reach."""
    return outage_page(request, sys.exception()) or defaults.server_error(request)
