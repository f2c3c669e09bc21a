"""Who is acting, and through which door."""

from contextvars import ContextVar
from dataclasses import dataclass

from django.db import models


class ActorKind(models.TextChoices):
    PERSON = "person"
    KEY = "key", "API key"
    COMMAND = "command"


class Via(models.TextChoices):
    PAGE = "page"
    ADMIN = "admin"
    API = "api", "API"
    COMMAND = "command"


@dataclass(frozen=True, slots=True)
class Actor:
    kind: ActorKind
    name: str
    via: Via
    user_id: int | None = None


# Set for the length of an edit, so that cascades are recorded under the same name.
editor: ContextVar[Actor | None] = ContextVar("editor", default=None)
