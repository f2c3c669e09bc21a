import secrets
import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from apps.core import clock
from apps.core.errors import Invalid
from apps.core.validation import check
from apps.workspaces.access import Access
from apps.workspaces.authentication import key_digest
from apps.workspaces.editing import editing
from apps.workspaces.models import ApiKey, Role, User
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services.grants import grant_role, revoke_grant

if TYPE_CHECKING:
    from apps.projects.models import Project


def create_key(
    access: Access,
    *,
    name: str,
    role: Role,
    projects: Sequence["Project"] = (),
    expires_at: datetime | None = None,
) -> tuple[ApiKey, str]:
    """Returns the key and its secret, which is not stored. Without projects, the role is workspace-wide."""
    secret = f"rc_{secrets.token_hex(24)}"
    with editing(access) as access:
        if expires_at and expires_at <= clock.now():
            raise Invalid("Choose a time in the future.", attr="expires_at")
        key = ApiKey(
            workspace_id=access.workspace_id,
            name=name,
            user=User.objects.create_user(f"{uuid.uuid4()}@keys.invalid", is_key=True),
            digest=key_digest(secret),
            last_characters=secret[-4:],
            expires_at=expires_at,
        )
        check(key)
        key.user.name = name
        key.user.save()
        key.save()
        if not projects:
            grant_role(access, key.user, role)
        for project in projects:
            grant_role(access, key.user, role, project)
    return key, secret


def revoke_key(access: Access, key: ApiKey) -> None:
    with editing(access) as access:
        key = fresh(access, key)
        grants = list(key.user.grants.all())
        if not grants:  # otherwise each grant says who may take it away
            access.require(Permission.WORKSPACE_MANAGE)
        for grant in grants:
            revoke_grant(access, grant)
        key.revoked_at = clock.now()
        key.save()
