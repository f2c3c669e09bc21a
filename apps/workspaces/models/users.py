from collections.abc import Iterator
from typing import Any, ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.db import models

from apps.core import clock
from apps.core.validation import NAME_LENGTH, validate_one_line


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").lower(), is_key=False)

    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None, **fields: Any) -> "User":
        return self.create_user(email, password, is_superuser=True, **fields)


class User(AbstractBaseUser, PermissionsMixin):
    """A person or, because guardian gives permissions to users, the stand-in for an API key."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=NAME_LENGTH, blank=True, validators=[validate_one_line])
    is_active = models.BooleanField(default=True)
    is_key = models.BooleanField(default=False, editable=False)
    date_joined = models.DateTimeField(default=clock.now, editable=False)
    # Part of the hash that each session holds, so raising it ends them all.
    session_version = models.PositiveIntegerField(default=0, editable=False)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    def __str__(self) -> str:
        return f"API key {self.name}" if self.is_key else self.email

    @property
    def is_staff(self) -> bool:
        """Any person may open the Django admin, and sees there what their grants give them."""
        return not self.is_key

    def end_sessions(self) -> None:
        User.objects.filter(pk=self.pk).update(session_version=models.F("session_version") + 1)
        self.refresh_from_db(fields=["session_version"])

    def get_session_auth_hash(self) -> str:
        return self._with_session_version(super().get_session_auth_hash())

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        return map(self._with_session_version, super().get_session_auth_fallback_hash())

    def _with_session_version(self, digest: str) -> str:
        # At 0 it is Django's own hash, so an upgrade signs nobody out.
        return f"{digest}:{self.session_version}" if self.session_version else digest
