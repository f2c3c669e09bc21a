"""Refusals as the API's error bodies."""

import logging
from typing import Any

from django.core.exceptions import TooManyFieldsSent
from drf_standardized_errors import formatter, handler
from rest_framework import exceptions
from rest_framework.response import Response

from apps.core.database import as_outage
from apps.core.errors import Invalid, Refusal

logger = logging.getLogger(__name__)


def _as_api_exception(refusal: Refusal) -> exceptions.APIException:
    kind = exceptions.ValidationError if refusal.status == 400 else exceptions.APIException
    exception = kind({refusal.attr: refusal.detail} if refusal.attr else refusal.detail, refusal.code)
    exception.status_code = refusal.status
    return exception


def error_body(refusal: Refusal) -> Any:
    context: Any = {}
    return formatter.ExceptionFormatter(_as_api_exception(refusal), context, refusal).run()


class ExceptionHandler(handler.ExceptionHandler):
    def convert_known_exceptions(self, exc: Exception) -> Exception:
        if outage := as_outage(exc):
            logger.warning("Answering %s: %s", outage.code, exc)
            return _as_api_exception(outage)
        if isinstance(exc, Refusal):
            return _as_api_exception(exc)
        if isinstance(exc, TooManyFieldsSent):
            return _as_api_exception(Invalid("The query has too many parameters."))
        return super().convert_known_exceptions(exc)

    def get_headers(self, exc: exceptions.APIException) -> dict[str, str]:
        return {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(exc.status_code, {})

    def report_exception(self, exc: exceptions.APIException, response: Response) -> None:
        if exc.status_code != 503:  # overload and outages are logged above, and are no fault in the code
            super().report_exception(exc, response)
