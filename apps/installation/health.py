from django.db import Error
from django.http import HttpRequest, JsonResponse

from apps.workspaces.models import WorkspaceLock


def alive(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


def ready(request: HttpRequest) -> JsonResponse:
    """Deciding needs the database, and not the broker."""
    try:
        WorkspaceLock.objects.exists()
    except Error:
        return JsonResponse({"status": "unavailable"}, status=503, headers={"Retry-After": "1"})
    return JsonResponse({"status": "ok"})
