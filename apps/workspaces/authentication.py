"""API keys. They are long and random, so a plain SHA-256 protects them as well as a password hasher."""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db import OperationalError, transaction
from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from apps.core import clock
from apps.core.errors import Busy, NotAuthenticated
from apps.workspaces.access import Access, confirmed, key_access, known_key_access
from apps.workspaces.locks import peek
from apps.workspaces.models import ApiKey

_NOTE_USE_EVERY_SECONDS = 60


def key_digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(slots=True)
class _SeenKey:
    user_id: int
    workspace_id: int
    note_use_after: float = 0


_seen: dict[str, _SeenKey] = {}


def _secret_of(request: HttpRequest | Request) -> str:
    scheme, _, secret = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _cached(digest: str) -> tuple[_SeenKey | None, Access | None]:
    seen = _seen.get(digest)
    return seen, known_key_access.get(seen.user_id) if seen else None


def recognise_key(request: HttpRequest) -> int | None:
    """The workspace of the request's key, if this process has seen the key. It makes no query.

    Where authenticating would make none either, this does it, and sets `request.key_access`.
    """
    seen, access = _cached(key_digest(_secret_of(request)))
    if not seen:
        return None
    if access and time.monotonic() < seen.note_use_after:
        request.key_access = access  # type: ignore[attr-defined]
    return seen.workspace_id


def _access_for(secret: str) -> Access:
    digest = key_digest(secret)
    seen, access = _cached(digest)
    if not seen or not access:
        key = ApiKey.objects.select_related("workspace__lock").filter(digest=digest).first()
        if key is None:
            raise NotAuthenticated
        access = known_key_access[key.user_id] = key_access(key, key.workspace.lock.config_version)
        seen = _seen.setdefault(digest, _SeenKey(key.user_id, key.workspace_id))
    if time.monotonic() >= seen.note_use_after:
        access = confirmed(access, peek(access.workspace_id))
        seen.note_use_after = time.monotonic() + _NOTE_USE_EVERY_SECONDS
        with suppress(Busy, OperationalError), transaction.atomic():  # not worth failing a request for
            ApiKey.objects.filter(digest=digest).update(last_used_at=clock.now())
    return access


class KeyAuthentication(BaseAuthentication):
    """Finds the key's access as this process last knew it. `ApiView` or the engine confirms it."""

    def authenticate(self, request: Request) -> tuple[Any, Access]:
        if access := getattr(request, "key_access", None):
            return None, access
        if not (secret := _secret_of(request)):
            raise NotAuthenticated("Send an API key as 'Authorization: Bearer KEY'.", code="not_authenticated")
        return None, _access_for(secret)


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = KeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
