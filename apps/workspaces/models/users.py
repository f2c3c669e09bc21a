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

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "email"

    def __str__(self) -> str:
        return f"API key {self.name}" if self.is_key else self.email

    @property
    def is_staff(self) -> bool:
        """Any person may open the Django admin, and sees there what their grants give them."""
        return not self.is_key
