"""The permission check: what one actor may do in one workspace."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Q

from apps.core.errors import Forbidden, NotAuthenticated, NotFound
from apps.workspaces.actors import Actor, ActorKind, Via
from apps.workspaces.locks import LockState, peek
from apps.workspaces.models import ApiKey, Membership, ProjectPermission, User, WorkspacePermission
from apps.workspaces.permissions import BY_CODENAME, Permission

# The configuration version inside an edit, when nothing may be cached.
BEING_EDITED = 0


@dataclass(frozen=True, slots=True)
class Access:
    workspace_id: int
    actor: Actor
    on_workspace: frozenset[Permission]
    on_projects: Mapping[int, frozenset[Permission]] = field(default_factory=dict)
    is_operator: bool = False
    config_version: int = BEING_EDITED
    expires_at: datetime | None = None

    def has(self, permission: Permission, project_id: int | None = None) -> bool:
        """On the whole workspace or, if a project is given, on that project."""
        return permission in self.on_workspace or (
            project_id is not None and permission in self.on_projects.get(project_id, ())
        )

    def has_anywhere(self, permission: Permission) -> bool:
        return permission in self.on_workspace or any(permission in held for held in self.on_projects.values())

    def require(self, permission: Permission, project_id: int | None = None) -> None:
        if not self.has(permission, project_id):
            where = "the workspace" if project_id is None else "the project or the workspace"
            raise Forbidden(f"This takes the {permission.value} permission on {where}.")

    def require_anywhere(self, permission: Permission) -> None:
        if not self.has_anywhere(permission):
            raise Forbidden(f"This takes the {permission.value} permission.")

    def rows_with(self, permission: Permission | None, project_field: str = "project_id") -> Q:
        """A filter for this workspace's rows whose project gives the permission; with None, gives any."""

        def gives(held: frozenset[Permission]) -> bool:
            return bool(held) if permission is None else permission in held

        mine = Q(workspace_id=self.workspace_id)
        if gives(self.on_workspace):
            return mine
        return mine & Q(**{f"{project_field}__in": [pk for pk, held in self.on_projects.items() if gives(held)]})


def command_access(workspace_id: int, command: str) -> Access:
    """Whoever can run commands on the server is its operator."""
    actor = Actor(ActorKind.COMMAND, command, Via.COMMAND)
    return Access(workspace_id, actor, frozenset(Permission), is_operator=True)


def person_access(user: User, workspace_id: int, via: Via) -> Access:
    """Raises NotFound for an outsider, who must not learn that the workspace exists."""
    if (access := people_access([user], workspace_id, via).get(user.pk)) is None:
        raise NotFound
    return access


def people_access(users: Iterable[User], workspace_id: int, via: Via) -> dict[int, Access]:
    """By user id, without outsiders."""
    accesses, others = {}, {}
    for user in users:
        actor = Actor(ActorKind.PERSON, user.email, via, user.pk)
        if user.is_active and user.is_superuser:
            accesses[user.pk] = Access(workspace_id, actor, frozenset(Permission), is_operator=True)
        elif user.is_active:
            others[user.pk] = actor
    if others:
        version = peek(workspace_id).config_version
        members = Membership.objects.filter(workspace_id=workspace_id, user_id__in=others)
        actors = {user_id: others[user_id] for user_id in members.values_list("user_id", flat=True)}
        accesses |= _granted_access(workspace_id, actors, version)
    return accesses


def key_access(key: ApiKey, config_version: int) -> Access:
    if key.is_removed:
        raise NotAuthenticated
    actor = Actor(ActorKind.KEY, key.name, Via.API, key.user_id)
    return _granted_access(key.workspace_id, {key.user_id: actor}, config_version, key.expires_at)[key.user_id]


def _granted_access(
    workspace_id: int, actors: Mapping[int, Actor], version: int, expires_at: datetime | None = None
) -> dict[int, Access]:
    # Only object permissions are read. Django's model-wide ones would span workspaces.
    workspace_rows = WorkspacePermission.objects.filter(user_id__in=actors, content_object_id=workspace_id)
    project_rows = ProjectPermission.objects.filter(user_id__in=actors, content_object__workspace_id=workspace_id)
    on_workspace = defaultdict(set)
    on_projects: dict[int, dict[int, set[Permission]]] = {user_id: defaultdict(set) for user_id in actors}
    for user_id, project_id, name in project_rows.values_list("user_id", "content_object_id", "permission__codename"):
        on_projects[user_id][project_id].add(BY_CODENAME[name])
    for user_id, name in workspace_rows.values_list("user_id", "permission__codename"):
        on_workspace[user_id].add(BY_CODENAME[name])
    return {
        user_id: Access(
            workspace_id,
            actor,
            frozenset(on_workspace[user_id]),
            {project_id: frozenset(held) for project_id, held in on_projects[user_id].items()},
            config_version=version,
            expires_at=expires_at,
        )
        for user_id, actor in actors.items()
    }


# The newest access that this process has read for each key, by the key's user id.
known_key_access: dict[int | None, Access] = {}


def confirmed(access: Access, lock: LockState) -> Access:
    """The actor's access as of the lock's version. It costs no query unless the workspace was edited."""
    if access.is_operator:
        return access
    if access.config_version != lock.config_version or lock.config_version == BEING_EDITED:
        access = _read_again(access, lock)
    if access.expires_at and access.expires_at <= lock.now:
        raise NotAuthenticated
    return access


def _read_again(access: Access, lock: LockState) -> Access:
    user_id = access.actor.user_id
    assert user_id is not None
    if access.actor.kind == ActorKind.PERSON:
        return person_access(User.objects.get(pk=user_id), access.workspace_id, access.actor.via)
    known = known_key_access.pop(user_id, access)
    if known.config_version != lock.config_version or lock.config_version == BEING_EDITED:
        known = key_access(ApiKey.objects.get(user_id=user_id), lock.config_version)
    known_key_access[user_id] = known
    return known
