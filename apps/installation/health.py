from django.db import Error
from django.http import HttpRequest, JsonResponse
from psycopg.errors import TooManyConnections

from apps.core.database import is_writable


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Deciding needs a database that takes writes, and not the broker."""
    try:
        status = "ok" if is_writable() else "read_only"
    except Error as error:
        status = "busy" if isinstance(error.__cause__, TooManyConnections) else "unavailable"
    # Were a load balancer to take busy servers away, clients would see an outage, and go ahead unchecked.
    if status in ("ok", "busy"):
        return JsonResponse({"status": status})
    return JsonResponse({"status": status}, status=503, headers={"Retry-After": "1"})
