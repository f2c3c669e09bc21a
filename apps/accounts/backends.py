from typing import Any

from allauth.account.auth_backends import AuthenticationBackend


class NoPasswords(AuthenticationBackend):
    """For RUNCAP_OIDC_ONLY. It keeps people signed in, and accepts no password."""

    def authenticate(self, request: Any, **credentials: Any) -> None:
        return None
